"""Real programs give the same results, and the same counts of memory, under the library."""

import pytest
from harness import LIBRARY, TESTS, TORCHES, python_of, run, simulator_alone

long = pytest.mark.long


def check_unchanged(folder, names, before="", after=""):
    command = [python_of(TORCHES[0]), TESTS / "jobs/programs.py", *names.split()]
    jobs = []
    for library in ("", LIBRARY):
        preloads = f"{before} {library} {after} {simulator_alone('1GiB')['LD_PRELOAD']}"
        env = {"LD_PRELOAD": preloads, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        env["TORCHINDUCTOR_CACHE_DIR"] = str(folder / f"cache-{len(jobs)}")
        jobs.append(run(folder / str(len(jobs)), command, "bare", keep=True, env=env))
        assert jobs[-1].code == 0 and "cannot be preloaded" not in jobs[-1].err, jobs[-1].err
    bare, watched = jobs
    assert watched.facts == bare.facts and "whyoom" not in watched.err
    assert watched.process["peaks"][0]["ledger"]["tensors"] == bare.facts["peak"]


@pytest.mark.parametrize(
    "names",
    [
        "trainer peft accelerate lightning",
        "cuda_graphs profiler recursion fsdp",
        pytest.param("workers", marks=long),
        pytest.param("compiled", marks=long),
    ],
)
def test_real_programs(tmp_path, names):
    check_unchanged(tmp_path, names)


@pytest.mark.parametrize("place", ["before", pytest.param("after", marks=long)])
@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_beside_another_malloc(tmp_path, allocator, place):
    check_unchanged(tmp_path, "plain", **{place: allocator})
