"""Jobs that are killed, on nodes whose disks are wiped, with folders on a network file system."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import MIB, Job, bytes_of, read_report, run, whyoom
from ranks import RANK, fates, in_one_line, launch, wait_until

GIB = 1024 * MIB


@pytest.fixture
def remote(tmp_path):
    """A FUSE mount, which like a network file system is none of the node's own kinds."""
    store, folder = tmp_path / "store", tmp_path / "remote"
    store.mkdir()
    folder.mkdir()
    subprocess.run(["bindfs", store, folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def started(job):
    return int(job.child.stdout.readline())


def go_on(job):
    print(file=job.child.stdin, flush=True)


def kill_with_its_watcher(pid, folder):
    watcher = subprocess.check_output(["pgrep", "-f", f"whyoom watch {folder}.*-{pid}.rec$"])
    for one in (int(watcher), pid):
        os.kill(one, signal.SIGKILL)


def live_bytes(folder):
    return [bytes_of(last) for one in read_report(folder)["processes"] for last in one["last"]]


def test_a_killed_rank_whose_node_is_then_wiped(tmp_path, remote):
    node = tmp_path / "node"
    node.mkdir()
    jobs = launch(remote, 2, ["take=90", "ask", "fail"], lambda _: {"TMPDIR": str(node)})
    pids = [started(job) for job in jobs]
    wait_until(lambda: live_bytes(remote) == [100 * MIB] * 2)
    with open(f"/proc/{pids[1]}/maps") as maps:
        assert {str(remote) in line for line in maps if ".rec" in line} == {False}
    kill_with_its_watcher(pids[1], node)
    shutil.rmtree(node)
    time.sleep(1)
    for job in jobs:
        job.wait()
    by_rank = {one["rank"]: one for one in read_report(remote)["processes"]}
    assert (by_rank[0]["exit_code"], by_rank[0]["copy_age"]) == (3, None)
    assert by_rank[1]["ended"] == "vanished" and 1 <= by_rank[1]["copy_age"] < 90
    assert bytes_of(by_rank[1]["last"][0]) == 100 * MIB
    assert "This is a copy from" in whyoom("report", by_rank[1]["recording"]).stdout
    # When it died is not known, so neither is blamed on the other.
    assert fates(read_report(remote)["runs"][0]) == {"ended": [0, 1]}
    assert read_report(remote)["first_failure"]["tied"]


@pytest.mark.parametrize("how", ["run", "preload"])
@pytest.mark.parametrize(("action", "left"), [("sleep=0", 0), ("die", 1), ("overflow", 2)])
def test_the_last_state_reaches_the_folder_and_the_node_is_left_clean(
    tmp_path, remote, how, action, left
):
    node = tmp_path / "node"
    node.mkdir()
    job = run(remote, [*RANK, "take=20", action], how, env={"TMPDIR": str(node)})
    assert len(job.files) == left and list(node.rglob("*.rec")) == []
    assert not left or (live_bytes(remote), job.process["copy_age"]) == ([30 * MIB], None)


def test_allocations_write_nothing_to_the_folder(tmp_path, remote):
    job = Job(remote, [*RANK, "ask", "churn=200000", "ask"], "preload")
    pid = started(job)

    def writes():
        with open(f"/proc/{pid}/io") as figures:
            return next(line for line in figures if line.startswith("wchar"))

    before = int(writes().split()[1])
    go_on(job)
    started(job)
    assert int(writes().split()[1]) - before < 100
    assert job.wait().files == []


def plant_cgroup(root, version, used, kills):
    """The files of the kernel's cgroup documentation, with the limit set."""
    folder = root / "memory" if version == 1 else root
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        1: {
            "memory.limit_in_bytes": f"{2 * GIB}\n",
            "memory.stat": f"cache 5\nrss 7\ntotal_cache {GIB}\ntotal_rss {used}\ntotal_shmem 0\n",
            "memory.oom_control": f"oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n",
        },
        2: {
            "memory.max": f"{2 * GIB}\n",
            "memory.stat": f"anon {used}\nfile {GIB}\nkernel 9\nshmem 0\nanon_thp 0\n",
            "memory.events": f"low 0\nhigh 0\nmax 12\noom {kills}\noom_kill {kills}\n",
        },
    }
    for name, text in files[version].items():
        (folder / "new").write_text(text)
        (folder / "new").rename(folder / name)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("used", "kills", "verdict"),
    [
        (2040, 4, "host-memory"),
        (500, 4, "host-memory"),  # it grew between two looks
        (2040, 3, "undecided"),  # near its limit, but the kernel did not do it
        (500, 3, "undecided"),
    ],
)
def test_a_kill_is_held_against_the_cgroup(tmp_path, version, used, kills, verdict):
    groups = tmp_path / "cgroup"
    plant_cgroup(groups, version, used * MIB, 3)
    job = Job(tmp_path / "job", [*RANK, "ask"], env={"WHYOOM_CGROUP_ROOT": str(groups)})
    pid = started(job)
    wait_until(lambda: read_report(job.folder)["processes"][0]["host_memory"])
    plant_cgroup(groups, version, used * MIB, kills)
    os.kill(pid, signal.SIGKILL)
    job.child.wait()
    assert job.wait().report["verdict"] == verdict
    host = job.process["host_memory"]
    assert (host["limit_source"], host["limit"], host["peak"]) == ("cgroup", 2 * GIB, used * MIB)
    text = whyoom("report", job.folder).stdout
    is_blamed = verdict == "host-memory"
    assert ("host memory, not the GPU" in text.splitlines()[0]) == is_blamed
    assert ("--mem=3G" in text) == ("--mem=3G" in job.err) == is_blamed


@pytest.mark.parametrize(("left", "verdict"), [(0, "not-memory"), (3600, "undecided")])
def test_a_time_limit(tmp_path, left, verdict):
    job = Job(
        tmp_path,
        [*RANK, "sleep=0.5", "die=TERM"],
        env={"SLURM_JOB_END_TIME": str(int(time.time()) + left)},
    )
    assert job.wait().report["verdict"] == verdict
    assert live_bytes(tmp_path) == [10 * MIB]
    assert ("time limit" in whyoom("report", tmp_path).stdout) == (left == 0)


def test_a_running_job_is_not_disturbed_and_a_kept_one_gives_its_headroom(tmp_path):
    job = Job(tmp_path, [*RANK, "take=14", "ask", "churn=100000", "take=1000"], keep=True)
    started(job)
    assert read_report(tmp_path)["processes"][0]["ended"] == "running"
    assert live_bytes(tmp_path) == [24 * MIB]
    go_on(job)
    while job.child.poll() is None:
        assert whyoom("report", tmp_path).returncode == 0
    assert job.wait().code == 0
    text = in_one_line(whyoom("report", tmp_path).stdout)
    assert "peak 1.00 GiB of 1.00 GiB on simulated GPU 0, headroom 0" in text


def test_recordings_of_killed_jobs_do_not_pile_up(tmp_path):
    run(tmp_path, [*RANK, "overflow"], "preload")
    run(tmp_path, [*RANK, "die"], "preload", keep=True)
    (tmp_path / "whyoom-notes.rec").write_text("the user's own")
    precious = set(tmp_path.iterdir())
    pids = [run(tmp_path, [*RANK, "sleep=0.2", "die"], "preload").child.pid for _ in range(24)]
    left = set(tmp_path.iterdir())
    assert precious <= left and 16 <= len(left - precious) <= 18
    assert all(list(tmp_path.glob(f"*-{pid}.rec")) for pid in pids[-16:])
