"""One answer for a job of many ranks: who failed first, how it differs, and who only followed."""

import pytest
from harness import BUILD, HEADLINE, MIB, Job, read_report, run, whyoom
from ranks import RANK, differences, fates, in_one_line, launch
from slurm import on_host


def finish(jobs):
    return "".join(job.wait().err for job in jobs)


def test_64_ranks_that_fail_alike_print_one_report(tmp_path):
    log = finish(launch(tmp_path, 64, ["meet=64", "overflow"]))
    assert log.count(HEADLINE) == 1 and log.count("failed as rank") == 63
    assert len(list(tmp_path.glob("*.txt"))) == 64
    (one,) = read_report(tmp_path)["runs"]
    assert [group["ranks"] for group in one["groups"]] == [list(range(64))]
    text = whyoom("report", tmp_path).stdout
    assert text.count(HEADLINE) == 1 and "0-63: out of GPU memory" in text
    assert len(text.splitlines()) < 35


def test_a_rank_that_fails_for_another_cause_has_its_own_report(tmp_path):
    actions = ["meet=3", "overflow", "1:meet=3", f"1:take={(1 << 44) - 1}"]
    assert finish(launch(tmp_path, 3, actions)).count(HEADLINE) == 2


def test_the_same_launch_again_is_another_run(tmp_path):
    for _ in range(2):
        assert (
            finish(
                launch(tmp_path, 2, ["meet=2", "sleep=1", "fail", "0:meet=2", "0:overflow"])
            ).count(HEADLINE)
            == 1
        )
    assert [len(one["processes"]) for one in read_report(tmp_path)["runs"]] == [2, 2]


def test_a_restart_with_the_same_pid_overwrites_nothing(tmp_path):
    # In a new pid namespace, every attempt gets the same number.
    def wrap(_):
        return ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit', "sh"]

    for attempt in "01":
        env = {"SLURM_JOB_ID": "9", "SLURM_RESTART_COUNT": attempt}
        finish(launch(tmp_path, 2, ["overflow"], lambda _, env=env: env, wrap))
    report = read_report(tmp_path)
    assert len({one["pid"] for one in report["processes"]}) == 1
    assert [(one["restarts"], len(one["processes"])) for one in report["runs"]] == [(0, 2), (1, 2)]


@pytest.mark.parametrize(
    ("hosts", "delay", "tied"), [("12", 0.5, True), ("11", 0.5, False), ("12", 5, False)]
)
def test_a_near_tie_between_hosts_is_called_a_tie(tmp_path, hosts, delay, tied):
    actions = ["meet=2", f"sleep={delay}", "overflow", "1:meet=2", "1:overflow"]
    finish(launch(tmp_path, 2, actions, wrap=lambda rank: on_host(f"n{hosts[rank]}")))
    report = read_report(tmp_path)
    assert (report["first_failure"]["rank"], report["first_failure"]["tied"]) == (1, tied)
    assert report["runs"][0]["tied_ranks"] == [0] * tied
    assert ("tied for first" in whyoom("report", tmp_path).stdout) == tied


def with_rank_0_failing(folder, count, each):
    actions = ["take=150", f"meet={count}", "ask", "fail", f"0:meet={count}", "0:take=700"]
    first, *others = launch(folder, count, actions, each)
    first.wait()
    finish(others)
    return read_report(folder)["runs"][0]


def test_a_neighbour_on_one_ranks_card(tmp_path):
    env = {"WHYOOM_SIM_STATE": f"{tmp_path}/.card-0"}
    neighbour = Job(tmp_path, [BUILD / "tests/runtime-kinds", "hold", "600"], "bare", env=env)
    neighbour.child.stdout.readline()
    one = with_rank_0_failing(tmp_path, 2, lambda _: {})
    neighbour.wait()
    assert (
        f"600 MiB of its card, most of it pid {neighbour.child.pid}"
        in differences(one)["neighbour"]
    )
    assert fates(one) == {"failed": [0], "followed": [1]}


def test_every_rank_on_gpu_0(tmp_path):
    one = with_rank_0_failing(tmp_path, 4, lambda _: {"WHYOOM_SIM_STATE": f"{tmp_path}/.card"})
    assert differences(one)["shared-card"] == "Its GPU 0 also has 480 MiB for ranks 1-3."
    assert "neighbour" not in differences(one)


def test_a_smaller_card(tmp_path):
    one = with_rank_0_failing(
        tmp_path, 2, lambda rank: {"WHYOOM_SIM_BYTES": str((1 + rank) * 512 * MIB)}
    )
    assert "512 MiB" in differences(one)["smaller-card"]


def test_with_no_oom_the_first_to_end_is_named_and_memory_is_not_blamed(tmp_path):
    finish(launch(tmp_path, 3, ["meet=3", "sleep=3", "die=TERM", "1:meet=3", "1:fail", "2:meet=3"]))
    report = read_report(tmp_path)
    assert (report["verdict"], report["first_failure"]["rank"]) == ("undecided", 1)
    assert fates(report["runs"][0]) == {"ended": [1], "followed": [0], "absent": [2]}
    assert "no OOM was recorded" in whyoom("report", tmp_path).stdout.splitlines()[0]


def test_run_on_one_host_of_several_does_not_say_who_was_first(tmp_path):
    rank = " ".join(RANK)
    script = f"export WORLD_SIZE=8; RANK=4 {rank} overflow & RANK=5 {rank} fail; wait; exit 1"
    job = run(tmp_path, ["bash", "-c", script])
    assert "failed first" not in job.err and "never used" not in job.err
    assert f"All ranks: whyoom report {tmp_path}" in in_one_line(job.err)
