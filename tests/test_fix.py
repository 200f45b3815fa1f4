"""`whyoom fix`. Each answer is followed as a user would: patch, then run on the card."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from harness import CACHE, MIB, ROOT, TESTS, TORCHES, WHYOOM, clean_environment, python_of, run

OLD = python_of(TORCHES[1])
FAILING = sorted(path.name for path in (TESTS / "jobs/failing").iterdir())
# The simulator computes no TensorFlow value, and the job asserts on one.
UNFIXED = ["keras_denoiser_tape"]

START = """\
import os
import torch
from torch import nn

device, width = ("cpu", 8) if os.environ.get("TINY") else ("cuda", 2048)
torch.manual_seed(0)
"""
# With a batch of 48, the model keeps 16 tensors of 192 MiB.
LOOP = """\
layers = [one for _ in range(15) for one in (nn.Linear(width, width), {layer})]
model = nn.Sequential(*layers).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(3):
    x = torch.randn(48, width // 4, width, device=device)  # one batch
    out = model(x); loss = {loss}
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    print(loss.item(), out.sum().item())
"""
PLAIN = START + LOOP.format(layer="nn.Tanh()", loss="(out - x).pow(2).mean()")

TRAINER = """\
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

with torch.device("cuda"):
    config = LlamaConfig(hidden_size=256, intermediate_size=1024, num_hidden_layers=2)
    model = LlamaForCausalLM(config)
data = [{"input_ids": x, "labels": x} for x in torch.randint(32000, (64, 512))]
settings = TrainingArguments("out", per_device_train_batch_size=32, max_steps=2, save_strategy="no")
Trainer(model, settings, train_dataset=data).train()
"""


def fix(folder, *command, gpu="3GiB", code=0, options=("--format", "json"), env=None):
    arguments = [WHYOOM, "fix", "--verbose", *(["--gpu", gpu] if gpu else []), *options, "--"]
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    variables = {**clean_environment(), **(env or {})}
    done = subprocess.run(
        [*arguments, *command], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "whyoom_fix/remedies" not in done.stderr  # no traceback of ours
    assert all(path.read_bytes() == data for path, data in before.items())
    return json.loads(done.stdout) if "json" in options and code != 2 else done


def follow(folder, answer, size="3GiB"):
    patch = (answer["patch"] or "").encode()
    subprocess.run(["patch", "-p1", "--binary"], input=patch, cwd=folder, check=True)
    job = run(folder, answer["command"], size=size, env=answer["environment"])
    assert job.code == 0, job.err
    return job


def on_the_cpu(folder, *command):
    env = {**clean_environment(), "TINY": "1"}
    printed = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return [float(word) for word in printed.split()]


def ids(answer):
    return [change["id"] for change in answer["changes"]]


def mostly_long(names, *always):
    """An answer takes about five runs of its job."""
    return [pytest.param(one, marks=[] if one in always else pytest.mark.long) for one in names]


@pytest.mark.parametrize("environment", mostly_long(TORCHES[:2], TORCHES[1]))
def test_a_plain_loop_accumulates_and_prints_what_it_did(tmp_path, environment):
    python = python_of(environment)
    (tmp_path / "train.py").write_text(PLAIN)
    before = on_the_cpu(tmp_path, python, "train.py")
    answer = fix(tmp_path, python, "train.py")
    assert ids(answer) == ["accumulate"] and answer["changes"][0]["changes_results"] is False
    assert answer["before"] > 16 * 192 * MIB and answer["runs"] <= 12
    assert answer["before"] - answer["after"] == answer["changes"][0]["saves"]
    assert (answer["after"] + 512 * MIB) * 1.1 < 3072 * MIB and answer["keeps_margin"]
    peak = re.search(r"peak ([\d.]+) (.)iB", follow(tmp_path, answer).err)
    assert float(peak[1]) * {"M": MIB, "G": 1024 * MIB}[peak[2]] == pytest.approx(
        answer["after"], rel=0.01
    )
    assert on_the_cpu(tmp_path, python, "train.py") == pytest.approx(before, rel=1e-5)
    assert "# one batch" in (tmp_path / "train.py").read_text()


ACROSS_THE_BATCH = {
    "normalised": ("nn.BatchNorm1d(width // 4)", "(out - x).pow(2).mean()"),
    "dropout": ("nn.Dropout()", "(out - x).pow(2).mean()"),
    "contrastive": ("nn.Tanh()", "(out[:, 0] @ out[:, 1].T).logsumexp(1).mean()"),
    "centred": ("nn.Tanh()", "(out - out.mean(0)).pow(2).mean()"),
}


@pytest.mark.parametrize("way", mostly_long(ACROSS_THE_BATCH, "contrastive"))
def test_same_results_is_never_said_of_parts_that_do_not_add_up(tmp_path, way):
    layer, loss = ACROSS_THE_BATCH[way]
    (tmp_path / "train.py").write_text(START + LOOP.format(layer=layer, loss=loss))
    before = on_the_cpu(tmp_path, OLD, "train.py")
    answer = fix(tmp_path, OLD, "train.py")
    follow(tmp_path, answer)
    assert all(one["changes_results"] for one in answer["changes"] if one["id"] == "accumulate")
    if not any(one["changes_results"] for one in answer["changes"]):
        assert on_the_cpu(tmp_path, OLD, "train.py") == pytest.approx(before, rel=1e-5)


SAVED = {
    "crlf-and-mark": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "tabs-and-no-last-newline": lambda text: text.replace("    ", "\t").rstrip().encode(),
    "latin-1": lambda text: ("# coding: latin-1\n" + text.replace("one batch", "\xe9")).encode(
        "latin-1"
    ),
}


@pytest.mark.parametrize("way", mostly_long(SAVED, "crlf-and-mark"))
def test_the_patch_keeps_a_files_own_form_and_its_instructions_work(tmp_path, way):
    script = tmp_path / "my job.py"
    script.write_bytes(SAVED[way](PLAIN))
    printed = fix(tmp_path, OLD, script.name, options=("-o", "a fix.patch")).stdout
    subprocess.run(re.search("Apply it: (.*)", printed)[1], shell=True, cwd=tmp_path, check=True)
    command = shlex.split(re.search("Then run: (.*)", printed)[1])
    assert run(tmp_path, command, size="3GiB").code == 0
    patched = script.read_bytes()
    assert patched.count(b"\r\n") in (0, patched.count(b"\n"))
    assert (b"    " in patched) == (b"\t" not in patched)
    assert patched[:3] == SAVED[way](PLAIN)[:3] and patched[-1] == SAVED[way](PLAIN)[-1]


EVALUATION = """\
{setting}
model = nn.Sequential(nn.Linear(1, 1 << 22), nn.ReLU()).cuda().eval()
data = torch.utils.data.DataLoader(torch.ones(128, 1), batch_size={size})
with torch.no_grad():
    for x in data:
        model(x.cuda())
"""
PARSER = """\
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-b", "--batch-size", type=int, default=64)
options = parser.parse_args()"""
FILES = {
    "settings.yaml": "train:\n  size: 64\ntest:\n  size: 64  # samples\n",
    "settings.json": '{"train": {"size": 64}, "test": {"size": 64}}\n',
    "run.sh": 'PYTHONPATH=. "$1" job.py --batch-size 64\n',
}
# What sets the size, how it is read, the job's arguments, and what then has 16 for 64.
PLACES = {
    "constant": ("SIZE = 64", "SIZE", [], "+SIZE = 16\n"),
    "shared": ("SIZE = 64\nrate = 1 / SIZE", "SIZE", [], "batch_size=16)\n"),
    "default": (PARSER, "options.batch_size", [], "job.py --batch-size 16"),
    "flag": (PARSER, "options.batch_size", ["-b", "64"], "job.py -b 16"),
    "script": (PARSER, "options.batch_size", None, '+PYTHONPATH=. "$1" job.py --batch-size 16\n'),
    "variable": ("", 'int(os.environ.get("SIZE", 64))', [], "{'SIZE': '16'}"),
    "yaml": (
        'import yaml\nsettings = yaml.safe_load(open("settings.yaml"))',
        'settings["test"]["size"]',
        [],
        "+  size: 16  # samples\n",
    ),
    "json": (
        'import json\nsettings = json.load(open("settings.json"))',
        'settings["test"]["size"]',
        [],
        '+{"train": {"size": 64}, "test": {"size": 16}}',
    ),
}


@pytest.mark.parametrize("place", mostly_long(PLACES, "default", "json"))
def test_a_value_is_changed_where_the_user_gave_it(tmp_path, place):
    setting, size, arguments, wanted = PLACES[place]
    (tmp_path / "job.py").write_text(START + EVALUATION.format(setting=setting, size=size))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command = ["sh", "run.sh", OLD] if arguments is None else [OLD, "job.py", *arguments]
    answer = fix(tmp_path, *command, gpu="1500MiB")  # 64 samples take 2 GiB, and 32 half of that
    assert wanted in f"{answer['patch']} {' '.join(answer['command'])} {answer['environment']}"
    assert (answer["patch"] is None) == (place in ("default", "flag", "variable"))


LEAK = """\
model = nn.Sequential(nn.Linear(64, 1 << 14), nn.Tanh(), nn.Linear(1 << 14, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
history = {{"loss": [], "error": []}}
for step in range({steps}):
    x = torch.randn(1024, 64, device="cuda")
    loss = model(x).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history["loss"].append(loss.item())
    history["error"].append({kept})
print(len(history["error"]))
"""


def test_a_kept_graph_is_detached_at_its_own_line(tmp_path):
    kept = "(x @ model[0].weight.T).exp().mean()"
    (tmp_path / "job.py").write_text(START + LEAK.format(steps=200, kept=kept))
    answer = fix(tmp_path, OLD, "job.py")
    assert f'+    history["error"].append({kept}.detach())\n' in answer["patch"]
    assert follow(tmp_path, answer).out == "200\n"


def test_a_leak_is_not_put_off_by_a_smaller_batch_or_onto_the_host(tmp_path):
    text = START + LEAK.format(steps=10**6, kept="model[0](x).detach()")  # 61 TiB in the end
    (tmp_path / "job.py").write_text(text)
    answer = fix(tmp_path, OLD, "job.py", code=1)
    assert not answer["fits"] and "64.0 MiB a step" in answer["grows"] and answer["not_tried"]
    assert not {"move", "smaller-batch", "accumulate"} & set(ids(answer))


@pytest.mark.long
def test_a_frozen_network_that_gradients_pass_through_keeps_its_graph(tmp_path):
    frozen = (
        "frozen = model.eval().requires_grad_(False)\nmodel = nn.Linear(width, width).to(device)\n"
    )
    loop = LOOP.format(layer="nn.Tanh()", loss="out.mean() + frozen(out).pow(2).mean()")
    (tmp_path / "job.py").write_text(START + loop.replace("optimizer = ", frozen + "optimizer = "))
    before = on_the_cpu(tmp_path, OLD, "job.py")
    follow(tmp_path, fix(tmp_path, OLD, "job.py"))
    assert on_the_cpu(tmp_path, OLD, "job.py") == pytest.approx(before, rel=1e-5)


def test_where_nothing_is_enough_a_card_is_named(tmp_path):
    text = "import torch\ntorch.empty(5 << 30, dtype=torch.uint8, device='cuda')\n"
    (tmp_path / "job.py").write_text(text)
    answer = fix(tmp_path, OLD, "job.py", code=1)
    assert (answer["after"], answer["changes"], answer["patch"]) == (5 << 30, [], None)
    assert "6.05 GiB, such as the" in answer["would_do"]  # with a context, and a tenth more


@pytest.mark.long
def test_a_reports_last_line_finds_a_fix_for_that_card(tmp_path):
    (tmp_path / "train.py").write_text(PLAIN)
    last = run(tmp_path, [OLD, "train.py"], size="3GiB").printed_report.splitlines()[-1]
    assert shlex.split(last.split(":", 1)[1]) == ["whyoom", "fix", "--", str(OLD), "train.py"]
    answer = fix(tmp_path, OLD, "train.py", gpu=None)
    assert answer["gpu"]["card"] == 3072 * MIB and answer["fits"]


def test_a_trainers_batch_is_accumulated_in_its_own_words(tmp_path):
    (tmp_path / "train.py").write_text(TRAINER)
    answer = fix(tmp_path, python_of(TORCHES[0]), "train.py")
    size, steps = re.search(
        r"\+.*batch_size=(\d+).*accumulation_steps=(\d+)", answer["patch"]
    ).groups()
    assert int(size) * int(steps) == 32 and answer["changes"][0]["changes_results"] is False


def test_a_job_that_fits_is_left_alone_in_one_run(tmp_path):
    (tmp_path / "train.py").write_text(PLAIN)
    answer = fix(tmp_path, OLD, "train.py", gpu="24GiB")
    assert (answer["runs"], answer["changes"], answer["patch"]) == (1, [], None)


@pytest.mark.long
def test_a_file_outside_the_working_directory_gets_advice_and_no_patch(tmp_path):
    (tmp_path / "train.py").write_text(PLAIN)
    (tmp_path / "elsewhere").mkdir()
    answer = fix(tmp_path / "elsewhere", OLD, "../train.py", code=1)
    assert answer["patch"] is None and "outside the working directory" in answer["not_tried"][0]


@pytest.mark.parametrize(
    ("options", "gpu", "words"),
    [
        ((), "2GiB", "exited with code 1, and not for lack of GPU memory"),
        (("-o", "job.py"), "2GiB", "would overwrite a file that is not a patch"),
        ((), None, "say which card"),
    ],
)
def test_wrong_use_and_other_failures_exit_with_2(tmp_path, options, gpu, words):
    (tmp_path / "job.py").write_text("raise KeyError\n")
    assert words in fix(tmp_path, sys.executable, "job.py", gpu=gpu, code=2, options=options).stderr


@pytest.mark.long
@pytest.mark.parametrize("name", [one for one in FAILING if one not in UNFIXED])
def test_a_job_written_without_sight_of_the_code_gets_a_fix_that_holds(name):
    command = [sys.executable, ROOT / "bench/fixes.py", WHYOOM, CACHE, name]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0 and "1 of 1 got a fix" in done.stdout, done.stdout + done.stderr
