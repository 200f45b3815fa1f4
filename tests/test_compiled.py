"""Layers under torch.compile. Expected sizes follow from the widths in jobs/compiled.py."""

import pytest
from harness import TESTS, TORCHES, by_layer, python_of, run

ROWS = 8192
long = pytest.mark.long


def start(folder, *arguments):
    command = [python_of(TORCHES[0]), TESTS / "jobs/compiled.py", *arguments]
    env = {"TORCHINDUCTOR_CACHE_DIR": str(folder.parent / "cache")}
    return run(folder, command, env={**env, "TORCHINDUCTOR_COMPILE_THREADS": "1"})


def check_whole(job):
    request = job.oom["request"]
    assert (request["layer"], request["shape"]) == ("blocks.2.up", [ROWS, 1 << 16])
    held = by_layer(job.oom, role="activation")
    for block, width in enumerate((1024, 2048)):
        assert held[f"blocks.{block}.up"] == held[f"blocks.{block}.act"] == ROWS * width * 4
    assert "blocks.2.up" in job.printed_report


@pytest.mark.parametrize("backend", ["inductor", "eager", pytest.param("aot_eager", marks=long)])
def test_a_compiled_model_has_its_layers(tmp_path, backend):
    check_whole(start(tmp_path / "job", backend, "whole"))


@long
def test_so_has_one_from_the_compilers_cache(tmp_path):
    start(tmp_path / "first", "inductor", "whole")
    check_whole(start(tmp_path / "second", "inductor", "whole"))


@long
def test_inference(tmp_path):
    assert start(tmp_path / "job", "inductor", "inference").oom["request"]["layer"] == "blocks.2.up"


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=long)])
def test_blocks_that_share_their_compiled_code_are_told_apart(tmp_path, backend):
    held = by_layer(start(tmp_path / "job", backend, "blocks").oom, role="activation")
    assert [held[f"blocks.{block}.up"] for block in range(10)] == [ROWS * 1024 * 4] * 10
