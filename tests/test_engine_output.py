"""What is heard of an engine, and of its launcher, with no engine installed."""

import textwrap

from harness import TORCHES, python_of, run

OLD = python_of(TORCHES[1])


def test_a_job_that_only_prints_an_engines_log_is_no_engine(tmp_path):
    source = "import torch; torch.ones(1).cuda(); print('No available memory for the cache blocks')"
    job = run(tmp_path, [OLD, "-c", source], keep=True)
    assert job.report["verdict"] == "no-failure" and job.process["engine"] is None


def test_workers_that_lose_the_library_are_said_to(tmp_path):
    launcher = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", ""], env={**os.environ, "LD_PRELOAD": "libm.so.6"})
    """
    for how in ("run", "preload"):
        job = run(tmp_path / how, [OLD, "-c", textwrap.dedent(launcher)], how)
        assert job.code == 0 and job.err.count("its workers were not recorded") == 1
        assert "lib/libwhyoom.so" in job.err


def test_an_engine_that_is_laid_out_otherwise_still_runs_on_the_simulator(tmp_path):
    code = """import sys, types, torch
name = "vllm.v1.worker.gpu.sample.sampler"
torch.ones(1, device="cuda")
sys.modules[name] = types.ModuleType(name)
sys.modules[name].Sampler = type("Sampler", (), {})
import this"""
    job = run(tmp_path, [OLD, "-c", code], size="1GiB")
    assert job.code == 0, job.err
