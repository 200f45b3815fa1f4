"""`whyoom explain`. Expected values are a log's own figures, or arithmetic on them."""

import gzip
import html
import itertools
import json
import os
import random
import subprocess
import textwrap

import pytest
from harness import MIB, TESTS, WHYOOM, whyoom

GIB = 1 << 30
LOGS = TESTS / "fixtures/logs"
FIXTURES = sorted(path.relative_to(LOGS).as_posix() for path in LOGS.glob("*/*.log"))
HINT = (
    " If reserved but unallocated memory is large try setting "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)


def run(log, *arguments):
    data = log.encode() if isinstance(log, str) else log
    command = [WHYOOM, "explain", "-", *arguments]
    return subprocess.run(command, input=data, capture_output=True, timeout=120)


def text_of(log):
    result = run(log)
    assert result.returncode == 0, result.stderr
    text = result.stdout.decode()
    assert max(map(len, text.splitlines())) <= 100
    return " ".join(text.split())


def explain(log):
    result = run(log, "--format", "json")
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    ledger = answer["ledger"]
    rows = [size or 0 for name, size in ledger.items() if name not in ("capacity", "limit")]
    assert ledger["capacity"] in (None, sum(rows))
    text_of(log)
    return answer


def fixture(name):
    return (LOGS / name).read_text()


def ids(answer):
    return [cause["id"] for cause in answer["causes"]]


def torch_oom(request="1.00 GiB", free=0.5, tensors=14, idle=0.25, middle="", gpu=0):
    """On a card of 16 GiB."""
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {request}. GPU {gpu} has a "
        f"total capacity of 16.00 GiB of which {free:.2f} GiB is free. {middle}Of the allocated "
        f"memory {tensors:.2f} GiB is allocated by PyTorch, and {idle:.2f} GiB is reserved by "
        f"PyTorch but unallocated.{HINT}\n"
    )


def old_torch_oom(figures):
    return (
        "RuntimeError: CUDA out of memory. Tried to allocate 1.00 GiB "
        f"(GPU 1; 16.00 GiB total capacity; {figures})\n"
    )


def traceback(*frames):
    lines = (
        f'  File "{file}", line {line}, in {name}\n    work()\n' for file, line, name in frames
    )
    return "Traceback (most recent call last):\n" + "".join(lines)


def own(size):
    return f"Including non-PyTorch memory, this process has {size:.2f} GiB memory in use. "


def process(pid, size):
    return f"Process {pid} has {size:.2f} GiB memory in use. "


@pytest.mark.parametrize(
    ("name", "verdict", "causes", "failure"),
    [
        ("real/torch-2.16-forward", "gpu", [], {"bytes": GIB, "op": "linear", "phase": "forward"}),
        ("real/torch-1.13-forward", "gpu", [], {"bytes": GIB, "approximate": True, "layer": None}),
        ("real/torch-2.16-optimizer", "gpu", ["optimizer-state"], {"phase": "optimizer"}),
        ("real/torch-2.16-cap", "gpu", ["memory-cap"], {"bytes": GIB, "phase": None}),
        ("real/torch-2.1-weights", "gpu", ["weights"], {"bytes": GIB, "device": 0}),
        ("real/torch-2.16-host", "host", ["host-memory"], {"bytes": 1 << 46, "device": "host"}),
        ("real/torch-1.13-beside-tensorflow", "gpu", ["two-frameworks", "huge-tensor"], {}),
        ("real/jax-0.4", "gpu", [], {"bytes": 8 * GIB, "approximate": False, "op": None}),
        ("real/jax-0.12", "gpu", [], {"bytes": 8 * GIB, "approximate": True, "op": None}),
        (
            "real/tensorflow-2.15-graph",
            "gpu",
            ["activations"],
            {"bytes": 262144 * 256 * 4, "layer": "dis/res_7", "op": "MatMul", "approximate": False},
        ),
        (
            "real/tensorflow-2.22-graph",
            "gpu",
            ["activations"],
            {"shape": [262144, 256], "dtype": "float32", "layer": "dis/res_15", "phase": "forward"},
        ),
        ("real/tensorflow-2.15-xla", "gpu", ["activations"], {"bytes": 2959635008, "shape": None}),
        ("real/tensorflow-2.15-xla-on-cpu", "host", ["host-memory"], {"bytes": 3356492800}),
        ("real/tensorflow-2.22-async", "gpu", ["huge-tensor"], {"shape": [400, 128, 256, 256]}),
        ("real/tensorflow-2.22-scratch", "gpu", ["workspace"], {"bytes": 48 * MIB}),
        (
            "written/tensorflow-1",
            "gpu",
            ["activations"],
            {"bytes": 128 * MIB, "layer": "dis/res_2x/conv2", "phase": "backward"},
        ),
        ("written/jax-buffers", "gpu", ["huge-tensor"], {"shape": [8, 16384, 16384]}),
        ("written/torch-async", "gpu", [], {"bytes": 640 * MIB}),
    ],
)
def test_a_log_has_one_failure(name, verdict, causes, failure):
    answer = explain(fixture(f"{name}.log"))
    assert (answer["verdict"], ids(answer)) == (f"{verdict}-memory", causes)
    (found,) = answer["failures"]
    assert {key: found[key] for key in failure} == failure


def test_the_stack_is_innermost_first():
    stack = explain(fixture("real/torch-1.13-forward.log"))["failures"][0]["stack"]
    assert [frame["line"] for frame in stack] == [114, 1194, 204, 1194, 14]
    assert stack[-1] == {"function": "<module>", "file": "/home/user/train.py", "line": 14}


def test_a_gradient_belongs_to_its_layer():
    log = "OOM when allocating tensor with shape[2,3] and type float\n"
    log += "[[node gradient_tape/net/conv2d_1/Conv2D/Conv2DBackpropInput (defined at a.py:44) ]]"
    (failure,) = explain(log)["failures"]
    assert (failure["layer"], failure["phase"]) == ("net/conv2d_1", "backward")
    assert failure["stack"] == [{"function": None, "file": "a.py", "line": 44}]


def test_the_users_line_in_a_log_from_windows():
    frames = ("C:\\new\\train.py", 3, "f"), ("C:\\site-packages\\torch\\nn\\a.py", 9, "forward")
    assert "in f train.py:3" in text_of(traceback(*frames) + torch_oom())


def test_a_node_has_the_stack_of_its_definition():
    assert "MatMul in dis/res_7 gan.py:11" in text_of(fixture("real/tensorflow-2.15-graph.log"))


@pytest.mark.parametrize(
    ("log", "gibibytes"),
    [
        (
            old_torch_oom("14.00 GiB already allocated; 512.00 MiB free; 256.00 MiB cached"),
            {"tensors": 14, "pool_unused": 0.25, "free": 0.5, "unexplained": 1.25},
        ),
        (
            old_torch_oom(
                "2.00 GiB already allocated; 13.00 GiB free; 3.00 GiB allowed; "
                "2.50 GiB reserved in total by PyTorch"
            ),
            {"tensors": 2, "pool_unused": 0.5, "limit": 3, "other_processes": None},
        ),
        (
            torch_oom(tensors=8, middle=process(7, 6.5) + own(9)),
            {"other_processes": 6.5, "outside_pool": 0.75, "unexplained": 0, "context": None},
        ),
        (
            torch_oom(tensors=8, middle=process(7, 6.5) + process(8, 9)),
            {"other_processes": 6.5, "outside_pool": 0.75},
        ),
        (torch_oom(middle=process(7, 15.5)), {"other_processes": None, "outside_pool": 1.25}),
        (fixture("written/torch-async.log"), {"capacity": 8, "free": 0, "limit": None}),
        (fixture("written/tensorflow-1.log"), {"capacity": 6, "limit": 5, "tensors": 5 - 1 / 16}),
    ],
)
def test_the_ledger(log, gibibytes):
    ledger = explain(log)["ledger"]
    assert {row: ledger[row] and ledger[row] / GIB for row in gibibytes} == gibibytes


def test_the_text_says_what_is_outside_and_what_to_do_next_time():
    text = text_of(torch_oom(free=0.25))
    for part in ("1.50 GiB is outside PyTorch", "cannot tell", "whyoom run --", "WON'T HELP"):
        assert part in text


SLURM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some tasks were OOM Killed.\n"
ASSERT = "RuntimeError: CUDA error: device-side assert triggered\n"
CUBLAS = (
    "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`\n"
)
CUDNN = "E cuda_dnn.cc:329] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n"
RETRY = "failed to allocate 3.50G (3758096384 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out\n"
SHARED = torch_oom(tensors=7, middle=process(5, 7.5) + own(8))
TORCH = "/opt/venv/lib/python3.12/site-packages/torch"
STEPS = "".join(f"step {i} loss 0.{i}\n" for i in range(100, 130))
RAISED = traceback(("a.py", 3, "f")) + torch_oom()
TIME_LIMIT = "*** JOB 7 ON n1 CANCELLED AT 2024-05-01T10:00:00 DUE TO TIME LIMIT ***\n"
# fmt: off
MESSAGES = [
    # The log, its verdict, its causes, and the bytes of its failures.
    ("", "no-failure", [], []),
    ("epoch 3 done\nIf you see CUDA out of memory, lower the batch. Killed 3 idle workers.\n",
     "no-failure", [], []),
    ('    if "CUDA error: out of memory" in str(error):\n', "no-failure", [], []),
    (RETRY, "no-failure", [], []),
    ("Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.00GiB with freed_by_count=0. "
     "The caller indicates that this is not a failure", "no-failure", [], []),
    ("RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
     "gpu-memory", [], [None]),
    ("torch.AcceleratorError: CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation'",
     "gpu-memory", [], [None]),
    ("OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB. GPU ",
     "gpu-memory", [], [20 * MIB]),
    (torch_oom("12.00 GiB", free=11, tensors=4), "gpu-memory", ["huge-tensor"], [12 * GIB]),
    (torch_oom(tensors=11, idle=4), "gpu-memory", ["fragmentation"], [GIB]),
    (torch_oom("5.00 GiB", tensors=11, idle=4), "gpu-memory", [], [5 * GIB]),
    (torch_oom(tensors=3), "gpu-memory", ["other-process"], [GIB]),
    (torch_oom(tensors=3, middle=own(4)), "gpu-memory", ["other-process"], [GIB]),
    (torch_oom(tensors=9, middle=own(15.5)), "gpu-memory", ["outside-pool"], [GIB]),
    (traceback(("a.py", 3, "main"), (f"{TORCH}/serialization.py", 9, "load")) + torch_oom(),
     "gpu-memory", ["checkpoint-on-gpu"], [GIB]),
    (f"[rank0]: {SHARED}[rank1]: {SHARED}",
     "gpu-memory", ["wrong-device"], [GIB]),
    (torch_oom() + "srun: error: node7: task 1: Killed\n", "gpu-memory", [], [GIB]),
    ("OOM when allocating tensor of shape [3,5] and type half", "gpu-memory", [], [30]),
    ("ResourceExhaustedError: failed to allocate memory [Op:AddV2]", "gpu-memory", [], [None]),
    ("InternalError: Failed copying input tensor from /device:CPU:0 to /device:GPU:0 in order to "
     "run _EagerConst: Dst tensor is not initialized.", "gpu-memory", ["dataset-on-gpu"], [None]),
    ("RESOURCE_EXHAUSTED: Failed to allocate request for 2.00GiB (2147483648B) on device ordinal 0",
     "gpu-memory", [], [2 * GIB]),
    ("ValueError: No available memory for the cache blocks.", "gpu-memory", ["kv-cache"], []),
    ("ValueError: Free memory on device (4.0/16.0 GiB) on startup is less than desired GPU memory "
     "utilization (0.9, 14.4 GiB).", "gpu-memory", ["other-process", "kv-cache"], []),
    ("NCCL WARN Cuda failure 2 'out of memory'\nncclUnhandledCudaError: Call to CUDA failed.\n"
     "Failed to CUDA calloc 10485760 bytes", "gpu-memory", ["outside-pool"], [10 * MIB]),
    (RETRY + CUDNN, "gpu-memory", ["outside-pool"], []),
    (CUDNN + "Memory usage: 1048576 bytes free, 8589934592 bytes total.",
     "gpu-memory", ["outside-pool"], []),
    (CUDNN + "Memory usage: 4294967296 bytes free, 8589934592 bytes total.",
     "not-memory", ["not-oom"], []),
    (CUDNN, "undecided", [], []),
    (CUBLAS, "undecided", [], []),
    ("NCCL error in: ProcessGroupNCCL.cpp:1191, unhandled cuda error", "undecided", [], []),
    ("Epoch 2: 40%|####  | 4/10 [00:10<00:15]Killed\n", "undecided", [], []),
    ("job.sh: line 9: 4711 Killed                  python train.py\n", "undecided", [], []),
    ("  exitcode  : -9 (pid: 4711)\n", "undecided", [], []),
    ("DataLoader worker (pid 5) is killed by signal: Killed. ", "undecided", [], []),
    (traceback(("a.py", 3, "f")) + "ConnectionResetError: by peer", "undecided", [], []),
    (traceback(("a.py", 3, "f")) + "KeyError: 'label'", "not-memory", ["not-oom"], []),
    ("Segmentation fault (core dumped)\n", "undecided", [], []),
    ("srun: error: n1: task 0: Exited with exit code 137\n", "undecided", [], []),
    ("could not allocate pinned host memory of size: 4096\n" + torch_oom(),
     "gpu-memory", [], [GIB]),
    (ASSERT + CUBLAS, "not-memory", ["not-oom"], []),
    ("F gpu_util.cc:293] GPU->CPU Memcpy failed", "not-memory", ["not-oom"], []),
    ("OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
     "not-memory", ["not-oom"], []),
    ("Out of memory while trying to allocate 18446744073709551615 bytes",
     "not-memory", ["not-oom"], []),
    ("*** JOB 7 ON n1 CANCELLED AT 2024-05-01T10:00:00 DUE TO TIME LIMIT ***\nKilled\n",
     "not-memory", ["not-oom"], []),
    ("Killed\n" + SLURM, "host-memory", ["host-memory"], []),
    ("Detected 2 oom-kill event(s) in StepId=7.batch", "host-memory", ["host-memory"], []),
    ("srun: error: n1: task 0: Out Of Memory", "host-memory", ["host-memory"], []),
    ("Job 7 exceeded memory limit (9000 > 8000), being killed", "host-memory", ["host-memory"], []),
    ("TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.",
     "host-memory", ["host-memory"], []),
    ("[81.2] Memory cgroup out of memory: Killed process 47 (python) anon-rss:1024kB",
     "host-memory", ["host-memory"], []),
    ("DataLoader worker (pid 5) is killed by signal: Bus error.",
     "host-memory", ["host-memory"], []),
    ("failed to alloc 4096 bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory\n"
     "could not allocate pinned host memory of size: 4096", "host-memory", ["host-memory"], [4096]),
    ("OOM when allocating tensor with shape[8] and type double on /device:CPU:0 by allocator cpu",
     "host-memory", ["host-memory"], [64]),
    ("skipping batch: CUDA out of memory. Tried to allocate 2.00 GiB\n" + SLURM,
     "host-memory", ["host-memory"], [2 * GIB]),
    # What the job got past is not why it ended.
    (torch_oom() + STEPS, "no-failure", [], [GIB]),
    (torch_oom() + STEPS + TIME_LIMIT, "not-memory", ["not-oom"], [GIB]),
    (RAISED + STEPS + traceback(("a.py", 9, "f")) + "KeyError: 'a'",
     "not-memory", ["not-oom"], [GIB]),
    (RAISED + STEPS + "Killed\n", "undecided", [], [GIB]),
    (RAISED + STEPS + RAISED, "gpu-memory", [], [GIB]),
    (RAISED + STEPS + torch_oom("12.00 GiB", 11, 4),
     "gpu-memory", ["huge-tensor"], [GIB, 12 * GIB]),
    (STEPS + RAISED + " 40%|##  | 4/10 [00:10<00:15, 2.5it/s]\n", "gpu-memory", [], [GIB]),
    # An error that cannot be placed is still a failure.
    (STEPS + "ValueError: the weights leave no room\n", "undecided", [], []),
    ("[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : no room\n", "undecided", [], []),
    ("[launch.py:9] ['python', 'a.py'] exits with return code = -7\n", "undecided", [], []),
    ("ERROR: could not reach the dashboard\n" + STEPS, "no-failure", [], []),
]
# fmt: on


@pytest.mark.parametrize(("log", "verdict", "causes", "sizes"), MESSAGES, ids=itertools.count())
def test_messages(log, verdict, causes, sizes):
    answer = explain(log)
    assert (answer["verdict"], ids(answer)) == (verdict, causes), log
    assert [failure["bytes"] for failure in answer["failures"]] == sizes


@pytest.mark.parametrize(
    "log",
    [
        "The model's max seq len (32768) is larger than the maximum number of tokens that can be "
        "stored in KV cache (9008).",
        "To serve at least one request with the models's max seq len (32768), (4.00 GiB KV cache "
        "is needed, which is larger than the available KV cache memory (1.10 GiB). Based on the "
        "available memory, the estimated maximum model length is 9008.",
    ],
)
def test_vllm_gets_the_length_that_fits(log):
    assert "--max-model-len to 9008" in explain(log)["causes"][0]["advice"]


def test_the_real_ending_is_named_and_an_unplaced_error_is_quoted():
    log = torch_oom() + STEPS + TIME_LIMIT
    assert [failure["recovered"] for failure in explain(log)["failures"]] == [True]
    assert "DUE TO TIME LIMIT" in text_of(log) and "went on after" in text_of(log)
    error = "ValueError: " + "the weights leave no room, " * 6 + "under this fraction"
    assert explain(error + "\n")["error"] == error and error in text_of(error + "\n")


def test_advice_is_never_what_is_in_effect_or_missing_from_that_version():
    def advice(log):
        return explain(log)["causes"][0]["advice"]

    fragmented = torch_oom(tensors=11, idle=4)
    assert "expandable_segments" in advice(fragmented)
    setting = "+ export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n"
    assert "expandable_segments" not in advice(setting + fragmented)
    old = old_torch_oom("11.00 GiB already allocated; 0 bytes free; 15.00 GiB reserved in total")
    assert "PYTORCH_CUDA_ALLOC_CONF" not in advice(old)
    assert "max_split_size_mb" in advice(old + "try setting max_split_size_mb to avoid")
    assert "CUDA_LAUNCH_BLOCKING" not in advice("CUDA_LAUNCH_BLOCKING=1 python a.py\n" + ASSERT)


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def notebook(text, **options):
    cell = {
        "cell_type": "code",
        "source": ["# RuntimeError: CUDA error: device-side assert triggered\n", "x[0]"],
        "outputs": [{"output_type": "stream", "text": text.splitlines(keepends=True)}],
    }
    return json.dumps({"cells": [cell], "nbformat": 4}, **options)


PROSE = "Hi all, my job dies. Any idea why? "
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "run together": lambda text: PROSE + " ".join(text.split()) + " " + PROSE,
    "html": lambda text: "<pre>" + html.escape(text).replace("\n", "<br>") + "</pre>",
    "colours": lambda text: text.replace(" ", "\x1b[0m \x1b[1;31m"),
    "progress": lambda text: "\r 40%|████  | 4/10 [00:10<00:15]" * 5000 + text,
    "rank": each_line(lambda line: f"[rank3]: {line}"),
    "srun": each_line(lambda line: f"2024-05-01T10:00:00.1Z  3: {line}"),
    "quoted": each_line(lambda line: f"> {line}"),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "notebook": lambda text: notebook(text, indent=1),
    "minified notebook": notebook,
    "repeated": lambda text: text * 3,
    "wrapped": each_line(lambda line: textwrap.fill(line, 72, break_on_hyphens=False)),
    "cut at 80": each_line(lambda line: "\n".join(line[i : i + 80] for i in range(0, 999, 80))),
}


def essence(answer):
    keys = ("bytes", "shape", "dtype", "layer", "phase")
    failures = [{key: failure[key] for key in keys} for failure in answer["failures"]]
    return answer["verdict"], failures, answer["ledger"], ids(answer)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FIXTURES)
def test_the_form_of_a_log_does_not_matter(name, form):
    text = fixture(name)
    assert essence(explain(FORMS[form](text))) == essence(explain(text))


def test_ipython_frames():
    lines = [
        "\x1b[0;31mOutOfMemoryError\x1b[0m     Traceback (most recent call last)",
        "Cell \x1b[0;32mIn[4], line 7\x1b[0m\n----> 7 model(x)\n",
        "File \x1b[0;32m~/net.py:21\x1b[0m, in \x1b[0;36mNet.forward\x1b[0;34m(self, x)\x1b[0m\n",
        "/content/up.py in grow(x)\n     4 y = x\n----> 5 return y\n",
        torch_oom(),
    ]
    error = {"ename": "OutOfMemoryError", "evalue": torch_oom(), "traceback": lines}
    (failure,) = explain(json.dumps({"cells": [{"outputs": [error]}]}, indent=1))["failures"]
    assert [tuple(frame.values()) for frame in failure["stack"]] == [
        ("grow", "/content/up.py", 5),
        ("forward", "~/net.py", 21),
        (None, "In[4]", 7),
    ]


def test_interleaved_ranks_keep_their_own_stacks_and_figures():
    def lines(rank):
        log = traceback(("a.py", 1, "main"), ("a.py", 10 + rank, "step"))
        log += fixture("written/torch-async.log").replace("640.00", f"{rank}00.00")
        return [f"[rank{rank}]: {line}\n" for line in log.splitlines()]

    answer = explain("".join(itertools.chain(*zip(lines(5), lines(2)))))
    found = [(f["ranks"], f["bytes"], f["stack"][0]["line"]) for f in answer["failures"]]
    assert found == [([5], 500 * MIB, 15), ([2], 200 * MIB, 12)]


def test_an_earlier_traceback_is_not_the_failures():
    log = traceback(("a.py", 3, "f")) + "KeyError: 'the label that was asked for'\n" + torch_oom()
    assert explain(log)["failures"][0]["stack"] == []


def test_only_the_first_hundred_failures_are_kept():
    answer = explain("".join(torch_oom(f"{size}.00 MiB") for size in range(1, 300)))
    assert [failure["bytes"] // MIB for failure in answer["failures"]] == list(range(1, 101))
    assert answer["more_failures"]


def test_text_from_the_log_stays_text():
    frames = traceback(("\u202e\u009b" + "long" * 80 + ".py", 3, "f")).encode()
    log = frames + b"KeyError: \x1b]0;title\x07\xff\x1bc"
    assert text_of(log).isprintable()
    assert explain(log)["verdict"] == "not-memory"


def test_a_message_is_found_wherever_the_pieces_end():
    message = f"[rank3]: \x1b[31m{torch_oom()}"
    for padding in range((128 << 10) - 2900, (128 << 10) + 200, 31):
        answer = json.loads(run("." * padding + "\n" + message, "--format", "json").stdout)
        assert answer["failures"][0]["ranks"] == [3]
        assert answer["ledger"]["pool_unused"] == 256 * MIB


def test_damaged_messages_do_no_harm():
    chance = random.Random(1)
    texts = [fixture(name) for name in FIXTURES] + [log for log, *_ in MESSAGES if log]
    for _ in range(100):
        words = " ".join(chance.sample(texts, 3)).split(" ")
        for at in chance.sample(range(len(words)), len(words) // 6):
            words[at] = chance.choice(["", "0", "9" * 30, "0.00GiB", "-1", chance.choice(words)])
        explain(" ".join(words))


@pytest.mark.parametrize("filler", [b"loss 0.25 ", b'"x\\n', b'File "a.py", line 1, in f\n'])
def test_memory_does_not_grow_with_the_log(filler):
    command = [WHYOOM, "explain", "-", "--format", "json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        for _ in range(64):
            reader.stdin.write(filler * (MIB // len(filler)))
        with open(f"/proc/{reader.pid}/status") as status:
            (peak,) = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        output, _ = reader.communicate(torch_oom().encode())
    assert json.loads(output)["failures"][0]["bytes"] == GIB
    assert peak << 10 < 32 * MIB


def test_a_gzip_file_that_is_cut_short_gives_what_it_has():
    result = run(gzip.compress((torch_oom() + os.urandom(9999).hex()).encode())[:-999])
    assert result.returncode == 0
    assert b"ran out of memory" in result.stdout
    assert b"cut short" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "log is required"),
        (["no-such.log"], "No such file"),
        ([TESTS], "Is a directory"),
        ([LOGS / FIXTURES[0], "--format", "html"], "html"),
    ],
)
def test_wrong_use(arguments, cause):
    result = whyoom("explain", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes(range(256)) * 9, b"not text"),
        (gzip.compress(b"fine\n" * 999, mtime=0)[:-12], b"cut short"),
    ],
)
def test_what_cannot_be_read_is_not_called_healthy(data, cause):
    result = run(data)
    assert (result.returncode, result.stdout) == (2, b"")
    assert cause in result.stderr
