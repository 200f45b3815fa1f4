"""`whyoom fit`, checked against plain runs on the cards that it names."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    CACHE,
    JAXES,
    MIB,
    PYTHONS,
    TENSORFLOWS,
    TESTS,
    TORCHES,
    WHYOOM,
    bytes_of,
    check_moment,
    clean_environment,
    line_of,
    python_of,
    run,
)
from ranks import in_one_line, wait_until

GIB = 1 << 30
JOB = TESTS / "jobs/fit.py"
LATE = TESTS / "jobs/late_needs.py"
SMALL = [python_of("torch-1.13@3.10"), JOB]  # which starts soonest
NEWEST = python_of(TORCHES[0])
WEIGHTS = 4 * 2048 * 2048 * 4
# A job of one driver block, of as many MiB as its argument says.
BLOCK = [
    sys.executable,
    "-Sc",
    "import ctypes as c, sys; p = c.c_void_p(); size = c.c_size_t(int(sys.argv[1]) << 20);"
    "print('noise'); sys.exit(c.CDLL(None).cudaMalloc(c.byref(p), size))",
]


def fit(folder, *arguments, timeout=900, **options):
    env = clean_environment(sandboxed=True)
    command = [WHYOOM, "fit", *arguments]
    return subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=timeout, **options
    )


def answer_of(folder, *arguments, code=0, **options):
    result = fit(folder, "--format", "json", *arguments, **options)
    assert result.returncode == code, result.stderr
    answer = json.loads(result.stdout)
    check_moment(answer["peak"])
    return answer


def runs_on(folder, size, command, **options):
    job = run(folder / "plain", command, size=str(int(size)), **options)
    assert job.code == 0 or job.report["verdict"] == "gpu-memory", job.err
    return job.code == 0


def test_an_endless_job_is_stopped_and_sized_and_its_checkpoints_stay(tmp_path):
    for name in ("last.pt", "older.pt"):
        (tmp_path / name).write_text("a week of training")
    answer = answer_of(tmp_path, "--", *SMALL, "checkpoints")
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"last.pt": "a week of training", "older.pt": "a week of training"}

    assert (answer["stopped"], answer["growth"], answer["unsure"]) == ("repeats", None, [])
    job = run(tmp_path / "plain", [*SMALL, "plain", "4096", "30"], size=str(answer["needs"]))
    assert answer["peak"]["ledger"]["tensors"] == job.facts["peak"]
    assert not runs_on(tmp_path, answer["needs"] * 0.97, [*SMALL, "plain", "4096", "30"])
    assert bytes_of(answer["peak"], role="parameter") == WEIGHTS
    assert answer["recommended"] == pytest.approx((answer["needs"] + 512 * MIB) * 1.1, abs=MIB)
    assert f"fit.py:{line_of(JOB, 'logs')} " in " ".join(answer["assumptions"])


def test_the_need_is_less_than_a_free_pool_reserves(tmp_path):
    answer = answer_of(tmp_path, "--", *SMALL, "cached")
    assert 500 * MIB <= answer["needs"] <= 515 * MIB and answer["stopped"] == "ended"


def test_the_text_names_the_gpus_and_leaves_out_the_jobs_output(tmp_path):
    result = fit(tmp_path, *BLOCK, "22000")
    text = in_one_line(result.stdout)
    assert text.startswith("whyoom: the job needs 21.5 GiB of GPU memory (simulated)")
    assert re.search(
        r"FITS RTX-5090.* H200 TIGHT L4, A10, RTX-4090, RTX-3090 TOO SMALL RTX-2060", text
    )
    assert "margin of 10%" in text and "HELD BY" in text and "ASSUMED" in text
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert "noise" not in result.stdout + result.stderr
    assert "noise" in fit(tmp_path, "--verbose", *BLOCK, "2").stderr


def test_a_context_is_counted_if_asked(tmp_path):
    answer = answer_of(tmp_path, "--context", "300MiB", "--", *BLOCK, "1000")
    assert (answer["needs"], answer["peak"]["ledger"]["context"]) == (1300 * MIB, 300 * MIB)


@pytest.mark.parametrize(
    ("gpu", "size", "code"),
    [
        ("1GiB", 1024, 0),
        ("1GiB", 1025, 1),
        ("a100 80gb", 78000, 0),
        ("A100-80GB", 80800, 1),  # the context takes the rest
        ("4090", 30000, 1),
    ],
)
def test_the_exit_status_says_whether_it_fits(tmp_path, gpu, size, code):
    answer = answer_of(tmp_path, "--gpu", gpu, "--", *BLOCK, str(size), code=code)
    assert answer["gpu"]["fits"] == (code == 0) and size <= answer["needs"] / MIB < size / 0.97


@pytest.mark.parametrize(
    ("values", "largest"),
    [("1..100000", 3000), ("1..512", 512), ("3000..3001", 3000), ("4000..5000", None)],
)
def test_a_search_takes_few_runs(tmp_path, values, largest):
    options = ("--gpu", "3000MiB", "--search", values, "--")
    answer = answer_of(tmp_path, *options, *BLOCK, "{}", code=0 if largest else 1)
    assert answer["search"]["largest"] == largest and answer["runs"] < 17  # as bisection takes
    safe = min(int(3000 / 1.1) - 512, largest or 0)
    assert answer["search"]["with_margin"] == (safe if values.startswith("1..") else None)


def test_the_searched_batch_fits_and_the_next_does_not(tmp_path):
    command = ["sh", "-c", 'exec "$0" "$1" plain $(($2 * 512)) $3', *SMALL]
    result = fit(tmp_path, "--gpu", "1GiB", "--search", "1..512", "--", *command, "{}")
    batch = int(re.match(r"whyoom: the largest value that fits .* is (\d+)", result.stdout)[1])
    assert 2 <= len(re.findall(r"run \d+: {} = \d+", result.stderr)) <= 8
    assert runs_on(tmp_path, GIB, [*command, str(batch), "30"])
    assert not runs_on(tmp_path, GIB, [*command, str(batch + 1), "30"])


def test_a_growing_job_gets_the_step_that_fills_the_card(tmp_path):
    answer = answer_of(tmp_path, "--gpu", "4GiB", "--", *SMALL, "leak", code=1)
    failure = run(tmp_path / "plain", [*SMALL, "leak"], size="4GiB").oom
    assert answer["growth"] == 20 * MIB
    assert answer["gpu"]["fills_in_step"] == failure["step"]


@pytest.mark.long
def test_the_step_that_fills_a_larger_card_is_foreseen(tmp_path):
    (t4,) = (gpu for gpu in answer_of(tmp_path, *SMALL, "leak")["gpus"] if gpu["name"] == "T4")
    failure = run(tmp_path / "plain", [*SMALL, "leak"], size="T4").oom
    assert t4["fills_in_step"] == pytest.approx(failure["step"], rel=0.1)


@pytest.mark.parametrize(
    "command",
    [
        [SMALL[0], LATE, "after_an_epoch"],
        [SMALL[0], LATE, "every_so_often"],
        pytest.param([*SMALL, "validates", "4096", "200"], marks=pytest.mark.long),
        *(
            pytest.param([NEWEST, LATE, name], marks=pytest.mark.long)
            for name in ("after_an_epoch", "in_one_epoch", "trainer", "lightning")
        ),
    ],
    ids=lambda command: command[2],
)
def test_what_comes_late_in_a_long_job_is_reached(tmp_path, command):
    answer = answer_of(tmp_path, "--", *command)
    assert answer["needs"] > 2 * GIB and answer["not_run"] is None


@pytest.mark.parametrize("version", PYTHONS)
def test_loops_are_shortened_on_every_python(tmp_path, version):
    command = [CACHE / f"python-{version}/bin/python3", TESTS / "jobs/loops.py"]
    turns = run(tmp_path, command, env={"WHYOOM_SIM_SHORTEN": "1"}).facts
    assert len(turns) < 100 and "seen" in turns and turns[-1][0] == 99


@pytest.mark.parametrize("name", ["fails_later", pytest.param("uncounted", marks=pytest.mark.long)])
def test_a_job_that_was_not_run_to_its_end_is_not_said_to_fit(tmp_path, name):
    text = in_one_line(fit(tmp_path, "--gpu", "T4", "--", SMALL[0], LATE, name).stdout)
    assert text.startswith("whyoom: only part of the job was run") and "fits" not in text.lower()
    assert ("no such file" in text) == (name == "fails_later")


def test_with_real_files_a_job_is_not_hurried_to_its_end(tmp_path):
    answer = answer_of(tmp_path, "--allow-writes", "--", SMALL[0], LATE, "after_an_epoch")
    assert answer["needs"] < GIB and "--to-end" in answer["not_run"]


def test_a_scripts_own_nodes_are_not_the_launchers(tmp_path):
    command = ["echo", "--nproc-per-node=8", "--nnodes=4", "train.py", "--num_nodes", "5000"]
    assert "=2 --nnodes=1 train.py --num_nodes 5000" in fit(tmp_path, "--verbose", *command).stderr
    del command[2]
    assert "=8 train.py --num_nodes 5000" in fit(tmp_path, "--verbose", *command).stderr


@pytest.mark.parametrize("card", ["RTX-4090", "V100-16GB", "RTX-5090"])
def test_cub_runs_on_a_card_that_the_wheel_was_not_compiled_for(tmp_path, card):
    code = "import torch; print(torch.ones(9, dtype=int, device='cuda').cumsum(0)[-1].item())"
    assert run(tmp_path, [python_of(TORCHES[0]), "-c", code], size=card).out == "9\n"


def test_a_named_card_is_that_card(tmp_path):
    ask = "import torch; p = torch.cuda.get_device_properties(0);"
    ask += "free, all = torch.cuda.mem_get_info();"
    ask += "print([p.major, p.minor, p.multi_processor_count, all >> 20, all - free >> 20])"
    assert run(tmp_path, [python_of(TORCHES[1]), "-c", ask], size="t4").facts == [
        7,
        5,
        40,
        14909,
        135,
    ]


@pytest.mark.long
def test_a_generation_is_told_in_sequences_and_tokens(tmp_path):
    answer = answer_of(
        tmp_path, "--gpu", "T4", "--", NEWEST, TESTS / "jobs/fit_models.py", "generates"
    )
    cache = answer["cache"]
    assert (cache["sequences"], answer["growth"], answer["not_run"]) == (8, None, None)
    assert cache["tokens"] == pytest.approx(316, rel=0.05)
    assert cache["bytes"] == pytest.approx(8 * 316 * 4 * 2 * 512 * 4, rel=0.2)


@pytest.mark.parametrize(
    ("scenario", "share"),
    [("sharded", 1 / 512), pytest.param("parallel", 1, marks=pytest.mark.long)],
)
def test_many_ranks_are_sized_by_running_two(tmp_path, scenario, share):
    launcher = [python_of(TORCHES[1]), "-m", "torch.distributed.run", "--standalone"]
    command = [*launcher, "--nproc-per-node=8", JOB, scenario, "8192", "3"]
    answer = answer_of(tmp_path, "--devices", "512", "--", *command)
    assert answer["devices"] == 512 and answer["recommended"] > answer["needs"] + 1200 * MIB
    assert bytes_of(answer["peak"], role="optimizer") == pytest.approx(
        2 * WEIGHTS * share, rel=0.01
    )


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["parallel", "sharded", "zero"])
def test_two_ranks_of_eight_agree_with_all(tmp_path, scenario):
    launcher = [NEWEST, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=8"]
    command = [*launcher, JOB, scenario, "8192", "3"]
    few = answer_of(tmp_path, "--real-ranks", "2", "--", *command)["peak"]["ledger"]["tensors"]
    job = run(tmp_path / "all", command, size="4GiB", env={"WHYOOM_SIM_DEVICES": "8"})
    assert few == pytest.approx(max(map(int, re.findall(r'"peak": (\d+)', job.out))), rel=0.01)


@pytest.mark.long
def test_batches_of_many_sizes_are_a_doubt_and_no_growth(tmp_path):
    answer = answer_of(tmp_path, "--", *SMALL, "varies")
    assert [doubt["id"] for doubt in answer["unsure"]] == ["batches"] and not answer["growth"]


@pytest.mark.parametrize("python", [SMALL[0], pytest.param(NEWEST, marks=pytest.mark.long)])
def test_work_that_depends_on_values_is_named_with_its_line(tmp_path, python):
    answer = answer_of(tmp_path, "--", python, JOB, "depends", "16", "2")
    doubts = {doubt["id"]: doubt["text"] for doubt in answer["unsure"]}
    markers = {"sizes": "masks", "routing": "routes", "sampling": "samples", "branch": "branches"}
    assert doubts.keys() == markers.keys()
    for kind, marker in markers.items():
        assert f"(fit.py:{line_of(JOB, marker)})" in doubts[kind]
        assert any(doubts[kind] in line for line in answer["assumptions"])


@pytest.mark.long
def test_an_accuracy_is_no_doubt(tmp_path):
    assert answer_of(tmp_path, "--", *SMALL, "measures_accuracy", "16", "2")["unsure"] == []


@pytest.mark.parametrize("python", [SMALL[0], pytest.param(NEWEST, marks=pytest.mark.long)])
def test_a_grad_scaler_does_not_skip_the_optimizer(tmp_path, python):
    job = run(tmp_path, [python, JOB, "scaled", "16", "3"], keep=True)
    (last,) = job.process["last"]
    assert last["step"] == 4
    assert bytes_of(job.process["peaks"][0], role="optimizer") >= 2 * WEIGHTS


def test_uploads_cost_no_host_memory(tmp_path):
    facts = run(tmp_path, [*SMALL, "uploads"], size="8GiB").facts
    assert facts["uploaded"] == 6 * GIB and facts["cost"] < GIB / 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "a command is required"),
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--", "true"], "without using the GPU"),
        (["--gpu", "A100", "--", "true"], "A100-40GB or A100-80GB"),
        (["--gpu", "Voodoo", "--", "true"], "RTX-4090"),
        (["--gpu", "24", "--", "true"], "give a unit"),
        (["--search", "1..9", "--", "true", "{}"], "requires --gpu"),
        (["--gpu", "T4", "--search", "9..1", "--", "true", "{}"], "not a range"),
        (["--gpu", "T4", "--search", "1..9", "--", "true"], "needs {}"),
        (["--steps", "0", "--", "true"], "--steps"),
        (["-o", "no/such/file", "--", "true"], "cannot write no/such/file"),
        (["--", *SMALL, "absurd"], "even on a simulated card of 2.00 TiB"),
        (["--", *SMALL, "crashes"], "[2Jno such data"),
    ],
)
def test_what_cannot_be_sized_says_why(tmp_path, arguments, cause):
    result = fit(tmp_path, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and "\x1b" not in result.stderr


def test_an_interruption_ends_the_whole_job(tmp_path):
    script = "setsid sh -c 'echo $$; exec sleep 100' & wait"
    env = {**clean_environment(sandboxed=True), "TMPDIR": str(tmp_path)}
    command = [WHYOOM, "fit", "--verbose", "--", "sh", "-c", script]
    child = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
    sleeper = Path("/proc", child.stderr.readline().strip())
    assert sleeper.name.isdigit()
    child.terminate()
    assert child.wait() == -signal.SIGTERM and not sleeper.exists()
    wait_until(lambda: not list(tmp_path.iterdir()))


@pytest.mark.long
@pytest.mark.parametrize(
    ("environment", "model"),
    [
        (TORCHES[0], "resnet"),
        (TORCHES[0], "gpt2"),
        (TORCHES[0], "lora"),
        (TENSORFLOWS[0], "keras_cnn"),
        (JAXES[0], "jax_mlp"),
    ],
)
def test_a_model_runs_on_the_named_card_and_not_on_less(tmp_path, environment, model):
    command = [python_of(environment), TESTS / "jobs/fit_models.py", model]
    answer = answer_of(tmp_path, "--", *command)
    assert ("varies" in [doubt["id"] for doubt in answer["unsure"]]) == (model == "keras_cnn")
    assert runs_on(tmp_path, answer["needs"], command)
    assert model == "keras_cnn" or not runs_on(tmp_path, answer["needs"] * 0.97, command)
    assert answer["runs"] <= 11


@pytest.mark.long
def test_a_tiny_model_on_four_cards_takes_few_runs(tmp_path):
    command = [python_of(TENSORFLOWS[0]), TESTS / "jobs/fit_models.py", "keras_mirrored"]
    answer = answer_of(tmp_path, "--devices", "4", "--", *command)
    assert answer["devices"] == 4 and answer["runs"] <= 11


@pytest.mark.long
def test_the_recommendation_covers_a_tensorflow_graph_whose_peak_varies(tmp_path):
    command = [python_of(TENSORFLOWS[0]), TESTS / "jobs/fit_models.py", "keras_cnn_without_xla"]
    answer = answer_of(tmp_path, "--", *command)
    assert "varies" in [doubt["id"] for doubt in answer["unsure"]]
    (pool,) = answer["peak"]["pools"]
    # Even where the pool keeps to its limit, and leaves 225 MiB.
    assert answer["recommended"] >= (pool["reserved"] + (225 + 512) * MIB) * 1.1 - 3 * MIB
    assert runs_on(tmp_path, answer["recommended"] - 512 * MIB, command)


@pytest.mark.long
def test_seven_billion_parameters_are_sized_in_little_host_memory(tmp_path):
    parameters = 2 * 32000 * 4096 + 32 * (4 * 4096**2 + 3 * 4096 * 11008 + 2 * 4096) + 4096
    answer = answer_of(tmp_path, "--", NEWEST, TESTS / "jobs/fit_models.py", "llama_7b")
    assert bytes_of(answer["peak"], role="parameter") == pytest.approx(2 * parameters, rel=1e-3)
    assert answer["needs"] > 8 * parameters


@pytest.mark.long
@pytest.mark.parametrize(("scenario", "share"), [("parallel", 1), ("sharded", 1 / 2)])
def test_torchrun_gets_a_card_for_each_rank(tmp_path, scenario, share):
    launcher = [python_of(TORCHES[1]), "-m", "torch.distributed.run", "--standalone"]
    command = [*launcher, "--nproc-per-node=2", JOB, scenario, "8192"]
    answer = answer_of(tmp_path, "--", *command)
    assert answer["devices"] == 2
    assert bytes_of(answer["peak"], role="optimizer") == pytest.approx(
        2 * WEIGHTS * share, rel=0.01
    )
    assert runs_on(tmp_path, answer["needs"], [*command, "30"], env={"WHYOOM_SIM_DEVICES": "2"})
