"""scale_job.py threads | soak ALLOCATIONS | fail TENSORS: the PyTorch jobs of scale.py."""

from __future__ import annotations

import contextlib
import json
import os
import random
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from measuring import cpu_seconds, resident_mib, serve

AT_ONCE = 1000  # one operator makes this many tensors, with the GIL released


def threads() -> None:
    """Each on a GPU of its own, so that PyTorch's lock does not take turns for them."""
    sources = [torch.empty(AT_ONCE, 4, device=device) for device in (0, 1)]

    def work(source: torch.Tensor, current_device: int) -> None:
        # On any GPU but the thread's current one, PyTorch switches there and back for each tensor.
        torch.cuda.set_device(current_device)
        for _ in range(4):
            torch.unbind_copy(source)

    workers = [ThreadPoolExecutor(1) for _ in sources]

    def run(current_devices: Sequence[int]) -> None:
        tasks = zip(workers, sources, current_devices)
        for task in [worker.submit(work, source, device) for worker, source, device in tasks]:
            task.result()

    def each(*current_devices: int) -> float:
        run(current_devices)  # the turn before has left the caches cold
        seconds = cpu_seconds(lambda: run(current_devices), 1)
        return seconds / (len(current_devices) * 4 * AT_ONCE)

    def busy_cores() -> float:
        began = time.perf_counter()
        return cpu_seconds(lambda: run((0, 1)), 1) / (time.perf_counter() - began)

    serve(
        {
            "one": lambda: each(0),
            "two": lambda: each(0, 1),
            "cores": busy_cores,
            "switching": lambda: each(1),
        }
    )


def soak(allocations: int) -> None:
    chance, figures = random.Random(1), {}
    weight = torch.nn.Parameter(torch.zeros(1, device="cuda"))
    optimizer = torch.optim.SGD([weight])
    steps = allocations // AT_ONCE
    for step in range(1, steps + 1):
        shape = (AT_ONCE, chance.randint(1, 200), chance.randint(1, 200))
        torch.unbind_copy(torch.empty(shape, device="cuda"))
        optimizer.step()
        if step % 100 == 0:
            with contextlib.suppress(torch.OutOfMemoryError):
                torch.empty(1 << 40, step, device="cuda")
        if step in (steps // 10, steps):
            (recording,) = Path(os.environ["WHYOOM_DIR"]).glob(f"*-{os.getpid()}.rec")
            figures[f"resident {step * AT_ONCE}"] = resident_mib()
            figures[f"recording {step * AT_ONCE}"] = recording.stat().st_size / (1 << 20)
    print(json.dumps(figures))


def fail(tensors: int) -> None:
    held = [torch.empty(1 + i % 100, device="cuda") for i in range(tensors)]
    print(time.time(), flush=True)
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 20, len(held), device="cuda")
    os._exit(1)  # freeing the tensors is the job's own time


if sys.argv[1] == "threads":
    threads()
else:
    {"soak": soak, "fail": fail}[sys.argv[1]](int(sys.argv[2]))
