"""The hooks, on plain CUDA programs."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import (
    BUILD,
    LIBRARY,
    MIB,
    PROGRAM,
    TESTS,
    Job,
    bytes_of,
    clean_environment,
    line_of,
    read_report,
    run,
    simulator_alone,
)

SOURCE = TESTS / "programs/cuda_program.cpp"


def frames(origin, count):
    return [(frame["function"], frame["file"], frame["line"]) for frame in origin["stack"][:count]]


def at(function, marker):
    return function, str(SOURCE), line_of(SOURCE, marker)


@pytest.mark.parametrize("how", ["run", "preload"])
def test_blocks_count_once_and_have_their_lines(tmp_path, how):
    job = run(tmp_path, [PROGRAM, "fail"], how)
    oom = job.oom
    assert (oom["request"]["bytes"], oom["outcome"], oom["step"]) == (1 << 40, "fatal", None)
    assert frames(oom["request"], 2) == [at("take", "take"), at("overflow", "overflow")]
    volumes, grid = oom["allocations"]
    assert (volumes["bytes"], volumes["count"], volumes["shape"]) == (20 * MIB, 2, None)
    assert frames(volumes, 2) == [at("take", "take"), at("load_volume", "volume")]
    assert (grid["bytes"], frames(grid, 1)) == (3 * MIB, [at("make_grid", "grid")])
    assert job.process["peaks"][0]["ledger"]["outside_pool"] == 28 * MIB
    assert f"cuda_program.cpp:{line_of(SOURCE, 'grid')}" in job.printed_report


def test_the_ledger_has_the_planted_values(tmp_path):
    job = run(tmp_path, [PROGRAM, "fail"], env={"WHYOOM_SIM_CONTEXT_BYTES": str(300 * MIB)})
    assert job.oom["ledger"] == {
        "capacity": 1024 * MIB,
        "free": 701 * MIB,
        "tensors": 0,
        "pool_unused": 0,
        "outside_pool": 23 * MIB,
        "context": 300 * MIB,
        "other_processes": 0,
        "unexplained": 0,
        "limit": None,
    }


def test_a_program_from_nvcc(tmp_path):
    if not shutil.which("nvcc") and not os.environ.get("CI"):
        pytest.skip("nvcc is not installed")
    source = TESTS / "programs/kernel.cu"
    subprocess.run(["nvcc", "-g", "-cudart", "shared", source, "-o", tmp_path / "a"], check=True)
    job = run(tmp_path / "job", [tmp_path / "a"], size="64MiB")
    assert (job.code, job.out) == (1, "out of memory\n")
    assert bytes_of(job.oom, count=3) == 60 * MIB
    place = f"kernel.cu:{line_of(source, 'field')}"
    assert re.search(rf"FAILED +20.0 MiB +in make_field +{place}", job.printed_report)


def test_the_job_notices_nothing(tmp_path):
    bare = run(tmp_path / "bare", [PROGRAM, "state"], "bare")
    watched = run(tmp_path / "watched", [PROGRAM, "state"], "preload")
    assert "error 2" in bare.out and "children -1 signals 0" in bare.out and "SigCgt" in bare.out
    assert (watched.code, watched.out) == (bare.code, bare.out)
    assert bytes_of(watched.process["last"][0]) == MIB


@pytest.mark.parametrize("runtimes", ["local", "global"])
def test_lookups_and_calls_reach_what_they_did_before(tmp_path, runtimes):
    command = [BUILD / "tests" / name for name in ("lookups", "libplugin12.so", "libplugin13.so")]
    preloaded = simulator_alone("1GiB")["LD_PRELOAD"] if runtimes == "global" else ""
    bare = run(tmp_path / "bare", command, "bare", env={"LD_PRELOAD": preloaded})
    ours = {"LD_PRELOAD": f"{LIBRARY}:{preloaded}"}
    watched = run(tmp_path / "watched", command, "bare", keep=True, env=ours)

    def answers(job):
        # With CUDA loaded, these two rightly give our hook.
        hooked = ("cudaMalloc before", "cudaMalloc in the") if runtimes == "global" else ()
        return [line for line in job.out.splitlines() if not line.startswith(hooked)]

    assert bare.out.count("too large: 2") == 2 and "from inside: libplugin12.so" in bare.out
    assert answers(watched) == answers(bare)
    assert bytes_of(watched.process["last"][0]) == 2 * MIB


@pytest.mark.parametrize("order", ["{ours}:{other}", "{other}:{ours}"])
def test_another_interposer_is_still_called(tmp_path, order):
    both = order.format(ours=LIBRARY, other=BUILD / "tests/libinterposer.so")
    job = run(tmp_path, [PROGRAM, "fail"], "bare", env={"LD_PRELOAD": both})
    assert job.out.count("interposer saw") == 4
    assert bytes_of(job.oom) == 23 * MIB


def test_threads(tmp_path):
    job = run(tmp_path, [PROGRAM, "threads"], keep=True)
    (kept,) = job.process["last"][0]["allocations"]
    assert (job.code, kept["count"], kept["bytes"]) == (0, 8, 36 * MIB)


def test_forked_children_leave_the_parent_alone(tmp_path):
    job = run(tmp_path, [PROGRAM, "forks"], "preload", keep=True)
    held = sorted(bytes_of(process["last"][0]) for process in job.report["processes"])
    assert (job.code, job.report["verdict"], held) == (0, "no-failure", [MIB] * 20 + [4 * MIB])


@pytest.mark.parametrize("how", ["run", "preload"])
def test_exec(tmp_path, how):
    assert run(tmp_path / "clean", [PROGRAM, "exec", "succeed"], how).files == []
    job = run(tmp_path / "failing", [PROGRAM, "exec", "fail"], how)
    assert job.printed_report and bytes_of(job.oom) == 23 * MIB


def test_each_device_has_its_own_state(tmp_path):
    job = run(tmp_path, [PROGRAM, "devices"], env={"WHYOOM_SIM_DEVICES": "3"})
    last = job.process["last"]
    assert [(moment["device"], bytes_of(moment)) for moment in last] == [(0, MIB), (2, 3 * MIB)]
    assert last[0]["uuid"] != last[1]["uuid"]
    assert (job.oom["device"], bytes_of(job.oom)) == (2, 3 * MIB)


@pytest.mark.parametrize("blocks", [1, 200, 5000])
def test_sigkill_loses_no_allocation_that_had_returned(tmp_path, blocks):
    job = Job(tmp_path, [PROGRAM, "grow"], "preload")
    while int(job.child.stdout.readline()) < blocks:
        pass
    assert read_report(tmp_path)["processes"][0]["ended"] == "running"
    job.child.send_signal(signal.SIGKILL)
    returned = int([blocks, *job.child.stdout.read().split()][-1])
    job.wait()
    assert (job.process["ended"], job.report["verdict"]) == ("vanished", "undecided")
    assert bytes_of(job.process["last"][0]) // 4096 in (returned, returned + 1)


@pytest.mark.parametrize("rounds", [20_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_the_recording_does_not_grow_with_the_run(tmp_path, rounds):
    sizes = []
    for count in (2_000, rounds):
        job = run(tmp_path / str(count), [PROGRAM, "churn", str(count)], keep=True)
        assert job.process["oom_count"] == count // 100
        sizes.append((job.folder / job.files[0]).stat().st_size)
    assert sizes[0] == sizes[1]


def test_a_recording_that_cannot_grow_costs_one_warning(tmp_path):
    job = run(tmp_path, [PROGRAM, "small-file-limit"])
    assert job.code == 1 and job.err.count("cannot grow") == 1
    assert job.printed_report and "could not grow" in job.oom["coverage"]["missing"][0]


def test_a_shell_script_is_untouched(tmp_path):
    script = (
        "ls /proc/self/fd /proc/self/task | wc -l; echo $(echo a | cat) >&2; exec sh -c 'exit 3'"
    )

    def outcome(**extra):
        env = {**clean_environment(), "WHYOOM_KEEP": "1", **extra}
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True)
        return done.returncode, done.stdout, done.stderr

    assert outcome(LD_PRELOAD=str(LIBRARY)) == outcome()
    assert outcome()[0] == 3 and list(tmp_path.iterdir()) == []


def test_the_library_needs_only_libc_and_exports_only_hooks():
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert needed and all(re.match(r"lib(c|dl|pthread)\.so|ld-linux", name) for name in needed)
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", "-j", LIBRARY], text=True)
    hook = r"cu|dl(sym|close)$|_[eE]xit$|execv|InitializeInjection$|TFE?_"
    hook += "|dup[23]$|freopen|write$|posix_spawnp?$|__asan_default_options$"
    hook += "|(at|c10|torch|tsl|tensorflow|stream_executor|xla)::"
    assert [name for name in symbols.splitlines() if not re.match(hook, name)] == []
