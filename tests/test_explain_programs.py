"""`whyoom explain` on serving engines and other programs. Each message is built from its source."""

import csv
import io

import pytest
from test_explain import GIB, explain, ids, text_of, torch_oom, traceback

SHORT = (
    "ValueError: To serve at least one request with the model's max seq len (32768), (16.0 GiB KV "
    "cache is needed, which is larger than the available KV cache memory (4.0 GiB). Based on the "
    "available memory, the estimated maximum model length is 8192.\n"
)
LOADED = "INFO [model_runner.py:472] Model loading took 12.5 GiB memory and 9.1 seconds\n"
STARTED = (
    "Free memory on device (79.0/80.0 GiB) on startup. Desired GPU memory utilization is (0.9, 72.0 "
    "GiB). Actual usage is 13.0 GiB for consumed memory (weights + non-torch), 1.5 GiB for peak "
    "activation, and 0.5 GiB for CUDAGraph memory.\nAvailable KV cache memory: 57.0 GiB\n"
    "GPU KV cache size: 116,736 tokens, Maximum concurrency for 32,768 tokens per request: 3.56x\n"
    "Graph capturing finished in 9 secs, took 0.50 GiB\n"
    "init engine (profile, create kv cache, warmup model) took 20.1 s\n"
)
NO_MEMORY = "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 2048.00 MiB on device 1: "
NO_MEMORY += "cudaMalloc failed: out of memory\n"
OLLAMA = (
    'level=ERROR source=sched.go:457 error="llama runner process has terminated: exit status 2"\n'
)
TRITON = "out of resource: shared memory, Required: 131072, Hardware limit: 101376.\n"
NVML = 'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/{}.cpp":830\n'

# A log, its verdict, and words of its answer.
LOGS = {
    "vllm-length": (LOADED + SHORT, "gpu-memory", "Lower --max-model-len to 8192"),
    "vllm-share-up": (
        "non-default args: {'gpu_memory_utilization': 0.25}\n"
        "Free memory on device (79.0/80.0 GiB) on startup.\n" + LOADED + SHORT,
        "gpu-memory",
        "Raise --gpu-memory-utilization to 0.43",  # 12 GiB more is 0.15, and 0.03 to spare
    ),
    "vllm-share-down": (
        "ValueError: Free memory on device cuda:0 (10.0/24.0 GiB) on startup is less than desired "
        "GPU memory utilization (0.9, 21.6 GiB).\n",
        "gpu-memory",
        "Lower --gpu-memory-utilization to 0.41",
    ),
    "vllm-sampler": (
        LOADED
        + traceback(("/lib/site-packages/vllm/v1/worker/runner.py", 9, "_dummy_sampler_run"))
        + torch_oom()
        + "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy\n",
        "gpu-memory",
        "Lower --max-num-seqs to",
    ),
    "vllm-load": (
        LOADED
        + STARTED
        + traceback(("/lib/site-packages/vllm/v1/worker/runner.py", 9, "execute_model"))
        + torch_oom(),
        "gpu-memory",
        "ran out under load",
    ),
    "vllm-restarted": (SHORT.replace("ValueError", "x") + STARTED, "no-failure", "no failure"),
    "sglang-share": (
        "Load weight end. avail mem=6.00 GB, mem usage=54.00 GB.\nValueError: Loaded weights leave "
        "no GPU memory for the KV cache under --mem-fraction-static=0.85.\n",
        "gpu-memory",
        "Raise --mem-fraction-static to 0.93",
    ),
    "sglang-too-large": (
        "Load weight begin. avail mem=23.00 GB\nLoad weight end. avail mem=0.50 GB, mem usage=22.50"
        " GB.\nRuntimeError: Not enough memory. Please try to increase --mem-fraction-static.\n",
        "gpu-memory",
        "--tensor-parallel-size to 2",
    ),
    "sglang-capture": (
        "mem_fraction_static=0.9, x\nLoad weight begin. avail mem=16.00 GB\n"
        + traceback(("/lib/site-packages/sglang/srt/cuda_graph_runner.py", 9, "capture"))
        + torch_oom(),
        "gpu-memory",
        "Lower --mem-fraction-static to 0.7",
    ),
    "llama-cache": (
        NO_MEMORY + "llama_init_from_model: failed to allocate buffer for kv cache\n",
        "gpu-memory",
        "Lower the context with -c",
    ),
    "ollama-weights": (
        NO_MEMORY + "error loading model: unable to allocate CUDA1 buffer\n" + OLLAMA,
        "gpu-memory",
        "Lower num_gpu",
    ),
    "ollama-crash": (OLLAMA, "undecided", "llama runner process has terminated"),
    "ollama-host": (
        "Error: model requires more system memory (40.0 GiB) than is available (12.0 GiB)\n",
        "host-memory",
        "40.0 GiB",
    ),
    "llama-retried": (
        NO_MEMORY + "compute buffer allocation failed, retrying without pipeline parallelism\n",
        "no-failure",
        "went on",
    ),
    "onnx-limit": (
        "[ONNXRuntimeError] : 6 : Available memory of 0 is smaller than requested bytes of 1048576\n",
        "gpu-memory",
        "gpu_mem_limit",
    ),
    "onnx-arena": (
        "[ONNXRuntimeError] : 6 : Failed to allocate memory for requested buffer of size 1073741824\n",
        "gpu-memory",
        "1.00 GiB",
    ),
    "tensorrt": (
        "[TRT] [W] Requested amount of GPU memory (2147483648 bytes) could not be allocated.\n",
        "gpu-memory",
        "memPoolSize",
    ),
    "tensorrt-built": (
        "[TRT] [E] Error Code 2: OutOfMemory (no further information)\n&&&& PASSED TensorRT.trtexec\n",
        "no-failure",
        "went on",
    ),
    "ray": (
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\n"
        "Memory on the node (IP: 10.0.0.1, ID: 1f) where the task was running was 60.00GB / 62.00GB\n",
        "host-memory",
        "It had 60.0 GiB, and the limit was 62.0 GiB",
    ),
    "nccl-shm": (
        "NCCL WARN Error: failed to extend /dev/shm/nccl-ab12 to 9637892 bytes\n",
        "host-memory",
        "--shm-size",
    ),
    "loader-shm": (
        "RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)\n",
        "host-memory",
        "/dev/shm",
    ),
    "sigbus": ("['python', 'a.py'] exits with return code = -7\n", "undecided", "/dev/shm"),
    "sigbus-shell": ("run.sh: line 2: 4711 Bus error (core dumped)\n", "undecided", "/dev/shm"),
    "code-70": ("['python', 'a.py'] exits with return code = -70\n", "undecided", "went wrong"),
    "triton": ("OutOfResources: " + TRITON, "not-memory", "not the card's memory"),
    "triton-tuning": (TRITON + "Ignoring this choice.\n", "no-failure", "no failure"),
    "cudnn-9": (
        "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED\n",
        "gpu-memory",
        "cuDNN",
    ),
    "cudnn-9-host": (
        "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED\n",
        "host-memory",
        "host",
    ),
    "cusolver": ("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED\n", "gpu-memory", "cuSOLVER"),
    "cufft": ("RuntimeError: cuFFT error: CUFFT_ALLOC_FAILED\n", "gpu-memory", "cuFFT"),
    "mig": (NVML.format("CUDACachingAllocator"), "gpu-memory", "MIG"),
    "peer-access": (NVML.format("PeerToPeerAccess"), "undecided", "NVML_SUCCESS"),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_programs_failure_is_placed(name):
    log, verdict, words = LOGS[name]
    assert explain(log)["verdict"] == verdict
    assert words in text_of(log)


def test_the_card_is_given_in_the_engines_terms():
    engine = explain(LOGS["vllm-load"][0])["engine"]
    sizes = [engine[name] / GIB for name in ("weights", "cache", "activations", "graphs")]
    assert sizes == [12.5, 57, 1.5, 0.5] and engine["outside_pytorch"] == GIB / 2
    assert (engine["tokens"], engine["sequences"]) == (116736, 3)


@pytest.mark.parametrize(
    ("header", "separator", "order"),
    [
        (["timestamp", "message"], ",", 1),
        (["@timestamp", "@logStream", "@message"], ",", -1),
        (["Date", "Host", "Content"], ";", -1),
        ([], ",", 1),
    ],
)
def test_a_log_exported_as_csv_reads_like_the_plain_one(header, separator, order):
    log = "step 1, all well\n" + traceback(("/home/a/train.py", 88, "forward")) + torch_oom()
    text = io.StringIO()
    quoting = csv.QUOTE_MINIMAL if header else csv.QUOTE_NONNUMERIC
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    middle = ["node 1"] * (len(header) - 2)
    rows = [[1767225600000 + i // 2, *middle, line] for i, line in enumerate(log.splitlines())]
    writer.writerows([header] * bool(header) + rows[::order])
    assert explain("\ufeff" + text.getvalue()) == explain(log)


def test_a_large_part_outside_the_pool_leads():
    log = (
        "RuntimeError: CUDA out of memory. Tried to allocate 128.00 MiB (GPU 0; 5.80 GiB total "
        "capacity; 4.15 GiB already allocated; 102.40 MiB free; 4.20 GiB reserved in total)\n"
    )
    answer = explain(log)
    assert ids(answer)[0] == "outside-pool" and "1.50 GiB" in answer["causes"][0]["evidence"]
