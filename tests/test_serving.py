"""vLLM and SGLang from PyPI, with dummy weights. Expected sizes are arithmetic."""

import json
import os
import re
import subprocess

import pytest
from harness import CACHE, MIB, TESTS, WHYOOM, Job, clean_environment, read_report

# Each takes 9 GB to install and about a minute to start.
pytestmark = pytest.mark.long

GIB = 1 << 30
VLLM, SGLANG = CACHE / "vllm@3.12/bin", CACHE / "sglang@3.12/bin"
QUIET = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
}
LAYERS, WIDTH, INNER, WORDS, LENGTH = 2, 4096, 11008, 32000, 65536
WEIGHTS = 2 * (2 * WORDS * WIDTH + LAYERS * (4 * WIDTH * WIDTH + 3 * WIDTH * INNER))
PER_TOKEN = LAYERS * 2 * WIDTH * 2  # a key and a value, in 16 bits
SERVE = [VLLM / "vllm", "serve", "model", "--load-format", "dummy"]
FEW_GRAPHS = ["--compilation-config", '{"mode": 0, "cudagraph_capture_sizes": [1, 2]}']
LAUNCH = [SGLANG / "python", "-m", "sglang.launch_server", "--model-path", "model"]
LAUNCH += ["--load-format", "dummy", "--attention-backend", "triton"]
LAUNCH += ["--sampling-backend", "pytorch"]
LAUNCH += ["--cuda-graph-max-bs-decode", "2", "--cuda-graph-max-bs-prefill", "8"]


@pytest.fixture(autouse=True)
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": WORDS,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 32,
        "max_position_embeddings": LENGTH,
        "torch_dtype": "bfloat16",
    }
    words = {"type": "WordLevel", "vocab": {f"t{i}": i for i in range(WORDS)}, "unk_token": "t0"}
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "t2", "pad_token": "t0"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps({"model": words, "added_tokens": []}))
    (folder / "tokenizer_config.json").write_text(json.dumps(special))


def variables_for(command):
    """In the sandbox: a server listens only there, and no kernel has to be compiled."""
    path = f"{command[0].parent}:{os.environ['PATH']}"
    return {**QUIET, "PATH": path, "WHYOOM_ALLOW_WRITES": "0", "WHYOOM_ALLOW_NETWORK": "0"}


def simulate(folder, size, command, devices=1):
    env = {**variables_for(command), "WHYOOM_SIM_DEVICES": str(devices)}
    return Job(folder, command, size=size, keep=True, env=env).wait(900)


def ask(folder, verb, size, command):
    env = {**clean_environment(), **variables_for(command)}
    arguments = [WHYOOM, verb, "--gpu", size, "--format", "json", "--", *command]
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def failed(folder):
    report = read_report(folder)
    assert report["verdict"] == "gpu-memory"
    return report["processes"][0]


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_a_server_on_two_cards_captures_graphs_and_answers(tmp_path, server):
    command = [*SERVE, *FEW_GRAPHS] if server == "vllm" else LAUNCH
    client = [command[0].parent / "python", TESTS / "jobs/serve.py"]
    job = simulate(tmp_path, "12GiB", [*client, *command, "--tensor-parallel-size", "2"], 2)
    (line,) = (one for one in job.out.splitlines() if one.startswith(('{"', "null")))
    assert '"completion_tokens": 4' in line, job.out[-4000:] + job.err[-4000:]
    assert re.search(r"Graph capturing finished|CUDA graph end", job.out + job.err)
    (run,) = job.report["runs"]
    workers = [job.report["processes"][place] for place in run["processes"]]
    assert sorted(one["rank"] for one in workers) == [0, 1]
    for peak in (max(one["peaks"], key=lambda p: len(p["allocations"])) for one in workers):
        roles = {"parameter": 0, "cache": 0}
        for group in peak["allocations"]:
            roles[group["role"]] = roles.get(group["role"], 0) + group["bytes"]
        assert roles["parameter"] == pytest.approx(WEIGHTS / 2, rel=0.05)
        assert roles["cache"] > 4 * GIB


def test_vllm_refuses_a_length_and_fix_gives_flags_with_which_it_starts(tmp_path):
    command = [*SERVE, "--enforce-eager", "--gpu-memory-utilization", "0.95"]
    job = simulate(tmp_path, "3584MiB", command)
    assert (job.out + job.err).count("vLLM refused to start") == 1, job.err[-4000:]
    assert "\nENGINE " in job.out + job.err and "\nCARD " not in job.out + job.err
    process = failed(tmp_path)
    engine, (cause, *_) = process["engine"], process["ooms"][-1]["causes"]
    assert engine["weights"] == pytest.approx(WEIGHTS, rel=0.05)
    assert engine["tokens"] == pytest.approx(engine["cache"] / PER_TOKEN, rel=0.02)
    assert cause["id"] == "kv-cache" and f"--max-model-len to {engine['tokens']}" in cause["advice"]

    answer = ask(tmp_path, "fix", "3584MiB", command)
    *same, flag, length = answer["command"]
    assert same == list(map(str, command)) and flag == "--max-model-len"
    assert 1024 < int(length) < answer["engine"]["tokens"] < LENGTH


def test_a_refusal_on_two_cards_is_reported_once(tmp_path):
    command = [*SERVE, "--enforce-eager", "--tensor-parallel-size", "2"]
    job = simulate(tmp_path, "3GiB", [*command, "--gpu-memory-utilization", "0.6"], 2)
    assert (job.out + job.err).count("vLLM refused to start") == 1, job.err[-4000:]
    assert "Raise --gpu-memory-utilization to 0." in job.out + job.err
    assert read_report(tmp_path)["verdict"] == "gpu-memory"


def test_a_scripts_engine_gets_an_argument(tmp_path):
    (tmp_path / "job.py").write_text(
        'from vllm import LLM\n\nif __name__ == "__main__":\n'
        '    LLM("model", load_format="dummy", enforce_eager=True, gpu_memory_utilization=0.3)\n'
    )
    answer = ask(tmp_path, "fix", "8GiB", [VLLM / "python", "job.py"])
    share = float(re.search(r"\+.*gpu_memory_utilization=([\d.]+)", answer["patch"])[1])
    assert share * 8 * GIB > WEIGHTS + LENGTH * PER_TOKEN


def test_sglang_is_told_to_raise_its_share(tmp_path):
    command = [*LAUNCH, "--mem-fraction-static", "0.1"]
    answer = ask(tmp_path, "fix", "8GiB", command)
    assert float(answer["command"][-1]) > WEIGHTS / (8 * GIB) and answer["patch"] is None
    engine = answer["engine"]
    assert engine["tokens"] == pytest.approx(engine["cache"] / PER_TOKEN, rel=0.02)


@pytest.mark.parametrize("command", [SERVE, LAUNCH[:7]], ids=["vllm", "sglang"])
def test_fit_stops_a_server_with_its_defaults_and_counts_its_cache(tmp_path, command):
    answer = ask(tmp_path, "fit", "L4", command)
    engine = answer["engine"]
    assert (answer["stopped"], answer["runs"]) == ("ready", 1)
    assert engine["tokens"] == pytest.approx(engine["cache"] / PER_TOKEN, rel=0.02)
    assert engine["sequences"] == engine["tokens"] // LENGTH
    # SGLang's own share leaves much of the card alone.
    least = WEIGHTS + LENGTH * PER_TOKEN
    assert least < answer["needs"] < least + (2 if command == SERVE else 8) * GIB


def test_a_cache_that_overfills_the_card_gets_a_smaller_share(tmp_path):
    answer = ask(tmp_path, "fix", "8GiB", [*LAUNCH, "--mem-fraction-static", "0.99"])
    assert 0.6 < float(answer["command"][-1]) < 0.9


def test_a_warm_up_that_runs_out_names_a_flag(tmp_path):
    command = [*SERVE, "--enforce-eager", "--max-num-batched-tokens", "131072"]
    assert "<string>" not in simulate(tmp_path, "4GiB", command).printed_report
    (cause, *_) = failed(tmp_path)["ooms"][-1]["causes"]
    count = re.search(r"Lower --max-num-batched-tokens to (\d+)", cause["advice"])
    assert "profiling" in cause["finding"] and 131072 // 8 <= int(count[1]) < 131072


@pytest.mark.parametrize("sleeps", [False, True])
def test_grpo_shares_the_card_with_its_engine(tmp_path, sleeps):
    job = simulate(tmp_path, "16GiB", [VLLM / "python", TESTS / "jobs/grpo.py", str(int(sleeps))])
    oom = failed(tmp_path)["ooms"][-1]
    assert abs(oom["ledger"]["unexplained"]) < 64 * MIB and "SHARED" in job.err
    share = 0.3 * 16 * GIB
    assert (oom["asleep"] if sleeps else oom["engine_bytes"]) == pytest.approx(share, rel=0.25)
    assert oom["engine_bytes"] < share / 4 or not sleeps


@pytest.mark.parametrize("order", ["after", "before"])
def test_torch_memory_saver_works_beside_us(tmp_path, order):
    (saver,) = SGLANG.parent.glob("lib/*/site-packages/torch_memory_saver_*preload_cu13*.so")
    ours, rest = "${LD_PRELOAD%%:*}", "${LD_PRELOAD#*:}"
    first, second = (ours, saver) if order == "after" else (saver, ours)
    script = f'LD_PRELOAD="{first}:{second}:{rest}" exec "$@"'
    command = ["sh", "-c", script, "sh", SGLANG / "python", TESTS / "jobs/memory_saver.py"]
    job = Job(tmp_path, command, size="4GiB", keep=True, env=QUIET).wait()
    paused, resumed = job.process["ooms"]
    for oom, asleep in (paused, GIB), (resumed, 0):
        assert (oom["asleep"], oom["ledger"]["tensors"]) == (asleep, GIB + 64 * MIB - asleep)
        assert abs(oom["ledger"]["unexplained"]) < 8 * MIB and not oom["ledger"]["outside_pool"]
