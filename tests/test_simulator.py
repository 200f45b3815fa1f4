"""The simulator's own promises, and the GPU check and the demo on top of it."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest
from harness import (
    BUILD,
    CACHE,
    HEADLINE,
    JAXES,
    MIB,
    PROGRAM,
    ROOT,
    TENSORFLOWS,
    TORCHES,
    clean_environment,
    python_of,
    run,
    whyoom,
)


def test_it_warns_before_the_job_starts(tmp_path):
    first, second = run(tmp_path, ["sh", "-c", "echo job >&2; exit 1"]).err.splitlines()
    assert "meaningless" in first and second == "job"


def test_an_allocating_call_that_is_not_modelled_fails_loudly(tmp_path):
    job = run(tmp_path, [PROGRAM, "unmodelled"])
    assert job.code == 1 and "does not model cudaIpcOpenMemHandle" in job.err


def test_devices_and_visible_devices(tmp_path):
    count = [python_of(TORCHES[0]), "-c", "import torch; print(torch.cuda.device_count())"]
    assert whyoom("run", "--simulate", "1GiB", "--devices", "3", "--", *count).stdout == "3\n"
    assert run(tmp_path, count, env={"CUDA_VISIBLE_DEVICES": "5,2"}).out == "2\n"


@pytest.mark.parametrize(("environment", "major"), [("torch-1.13@3.10", 11), ("torch-2.4@3.8", 12)])
def test_the_older_device_properties_match_their_headers(environment, major):
    (headers,) = (CACHE / environment).glob(
        "lib/python3*/site-packages/nvidia/cuda_runtime/include"
    )
    source = f"""
        #include <cstddef>
        #include <driver_types.h>
        #include "sim/runtime/legacy_properties.h"
        #define CHECK(field, offset, _) static_assert(offsetof(cudaDeviceProp, field) == offset);
        SIM_PROPERTIES(CHECK)
        static_assert(sizeof(cudaDeviceProp) == SIM_CUDA{major}_PROPERTIES_SIZE);
    """
    # The older wheels lack crt/, so the headers that the simulator was built with come last.
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    (built,) = {c["command"] for c in commands if c["file"].endswith("sim/driver/memory.cpp")}
    folders = [f"-I{folder}" for folder in (headers, ROOT, *re.findall(r"-isystem (\S+)", built))]
    command = ["g++", "-fsyntax-only", "-w", "-xc++", *folders, "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.fixture
def bundle(tmp_path):
    archive = tmp_path / "bundle.tar.gz"
    subprocess.run([ROOT / "scripts/gpu-check", "--bundle", archive], check=True)
    with tarfile.open(archive) as packed:
        assert sum(member.size for member in packed) < 20 * MIB
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    return tmp_path / "whyoom"


def gpu_check(bundle, *arguments):
    command = [bundle / "scripts/gpu-check", "--simulate", "4GiB", *arguments]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    rows = re.findall(r"^\| (.*?) +\| (pass|FAIL|skip) ", result.stdout, re.MULTILINE)
    return result.returncode, dict(rows)


def test_the_gpu_check_passes_every_route_from_its_bundle(bundle):
    python = python_of(TORCHES[0])
    code, rows = gpu_check(bundle, "--python", python)
    assert rows.pop("static runtime") == "skip"  # it needs a real driver
    assert (code, list(rows.values())) == (0, ["pass"] * 31) and f"PyTorch in {python}" in rows
    for binary in [*bundle.glob("bin/*"), *bundle.glob("lib/**/*.so*"), *bundle.glob("**/*-probe")]:
        needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.getoutput(f"readelf -d {binary}"))
        assert all(
            re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux|libwhyoom-sim-", name) for name in needed
        )


@pytest.mark.parametrize("environment", TENSORFLOWS + JAXES)
@pytest.mark.long
def test_the_gpu_check_passes_tensorflow_and_jax(bundle, environment):
    python = python_of(environment)
    code, rows = gpu_check(bundle, "--python", python)
    name = "JAX" if environment in JAXES else "TensorFlow"
    assert (code, rows[f"{name} in {python}"]) == (0, "pass")


def test_the_gpu_check_fails_when_the_library_records_nothing(bundle):
    shutil.copy(bundle / "lib/whyoom-sim/libnvidia-ml.so.1", bundle / "lib/libwhyoom.so")
    code, rows = gpu_check(bundle, "--python", "no-such-python")
    assert code == 1 and list(rows.values()).count("FAIL") == 23


def test_the_gpu_check_says_when_there_is_no_gpu(bundle):
    env = {**clean_environment(), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([bundle / "scripts/gpu-check"], env=env, capture_output=True, text=True)
    assert result.returncode == 2 and "no GPU" in result.stderr


def demo(tmp_path, *arguments):
    no_gpu = tmp_path / "nvidia-smi"
    no_gpu.symlink_to(shutil.which("false"))
    env = {**os.environ, "WHYOOM_DIR": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(
        [ROOT / "scripts/demo", *arguments], env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_the_tensorflow_demo_names_the_layers_that_hold_the_memory(tmp_path):
    printed = demo(tmp_path, "tensorflow").stderr
    assert printed.index("ResourceExhaustedError") < printed.index("\nFAILED")
    assert re.search(r"\nFAILED +128 MiB +shape\[4,128,256,256\] float32 .* in dis/res_", printed)
    assert re.search(
        r"\nHELD BY.*\n +3\.\d+ GiB +\d+% +dis/res_\[.* activation .*tf_gan.py", printed
    )


def test_the_demo_prints_what_the_readme_shows(tmp_path):
    result = demo(tmp_path)
    assert result.stderr.index("OutOfMemoryError") < result.stderr.index(HEADLINE)

    def body(text):
        return text[text.index("CAUSE ") : text.index("Full report")]

    assert re.search(r"\nFAILED .*shape\[4,128,256,256\]", result.stderr)
    readme = (ROOT / "README.md").read_text()
    assert body(result.stderr) == body(readme)
    assert result.stdout[: result.stdout.index("\nGPU ")] in readme
    assert "step 3 of 3 done" in result.stdout
