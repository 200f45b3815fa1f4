"""The JAX adapter, on PyPI's CUDA plugin. Expected values are JAX's own, or arithmetic."""

import pytest
from harness import JAXES, MIB, TESTS, line_in, line_of, python_of, run, select

SCENARIOS = TESTS / "jobs/jax_scenarios.py"


@pytest.fixture(params=[JAXES[0], pytest.param(JAXES[1], marks=pytest.mark.long)])
def scenario(request, tmp_path):
    def start(*arguments, **options):
        # Compiling and trying out Triton's kernels takes a minute on two cores.
        env = {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}
        command = [python_of(request.param), SCENARIOS, *arguments]
        return run(tmp_path / options.get("how", "run"), command, size="4GiB", env=env, **options)

    return start


def is_at(origin, marker):
    return line_in(origin, SCENARIOS) == line_of(SCENARIOS, marker)


def arrays(moment):
    """Without the scalars that a call makes for itself."""
    groups = [group for group in moment["allocations"] if group["shape"]]
    return sorted(
        [group["shape"], group["dtype"]] for group in groups for _ in range(group["count"])
    )


def test_live_arrays_and_the_failed_one(scenario):
    job, bare = scenario("arrays"), scenario("arrays", how="bare")
    assert (job.code, job.out) == (bare.code, bare.out)
    assert len(job.process["ooms"]) == 1 and job.oom["outcome"] == "fatal"
    assert arrays(job.oom) == job.facts["arrays"]
    assert sum(g["bytes"] for g in job.oom["allocations"] if g["shape"]) == job.facts["used"]
    assert job.oom["ledger"]["limit"] == job.facts["limit"]
    for shape, marker in (
        ([1024, 1024], "put"),
        ([64, 1024, 1024], "ones"),
        ([4096, 1024], "donate"),
    ):
        (group,) = select(job.oom, shape=shape)
        assert is_at(group, marker)
    request = job.oom["request"]
    assert (request["bytes"], request["shape"]) == (4096 * MIB, [4, 1024, 1024, 256])
    assert is_at(request, "fails") and "shape[4,1024,1024,256] float32" in job.printed_report
    assert job.process["peaks"][0]["ledger"]["tensors"] < 1024 * MIB


def test_a_functions_temporaries_do_not_fit(scenario):
    job = scenario("train", "524288")
    request = job.oom["request"]
    assert (request["bytes"], request["program"]["name"]) == (
        job.facts["temporaries"],
        "jit_train_step",
    )
    assert is_at(request, "step") and job.oom["step"] == 3
    assert arrays(job.oom) == job.facts["arrays"]
    values = request["program"]["values"]
    assert 0.95 * request["bytes"] < sum(value["bytes"] for value in values) <= request["bytes"]
    kept = [value for value in values if value["role"] == "activation"]
    assert [value["shape"] for value in kept] == [[524288, 256]] * len(kept)
    assert len({value["layer"] for value in kept} & {f"block_{i}" for i in range(8)}) >= 7
    assert all(is_at(value, "layer") for value in kept) and "NEEDED FOR" in job.printed_report


def test_temporaries_count_towards_the_peak(scenario):
    job = scenario("train", "65536", keep=True)
    (buffer,) = select(job.process["peaks"][0], role="workspace")
    assert (job.code, buffer["program"]["name"]) == (0, "jit_train_step")
    assert 0 <= buffer["bytes"] - job.facts["temporaries"] < 256


def test_a_transfer_that_does_not_fit(scenario):
    job = scenario("transfer")
    (oom,) = job.process["ooms"]
    assert (oom["request"]["shape"], oom["request"]["dtype"]) == ([5000, MIB], "uint8")
    assert is_at(oom["request"], "transfer")


def test_a_search_for_a_batch_size_prints_no_report(scenario):
    job = scenario("search")
    assert [oom["outcome"] for oom in job.process["ooms"]] == ["recovered"] * job.facts["caught"]
    assert (job.code, job.facts["caught"]) == (3, 2) and "FAILED" not in job.err


def test_a_program_may_return_one_of_its_constants(tmp_path):
    code = """import jax, numpy
def program(x):
    end = jax.lax.scan(lambda c, _: (c * x, None), numpy.sin(numpy.arange(64.0)), length=9)
    return x + 1, end, numpy.cos(numpy.arange(4096.0))
jax.block_until_ready(jax.jit(program)(2.0))"""
    job = run(tmp_path, [python_of(JAXES[0]), "-c", code], size="2GiB")
    assert job.code == 0, job.err
