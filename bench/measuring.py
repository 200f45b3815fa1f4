"""What the benchmarks share. scripts/bench starts them under `whyoom run --simulate`."""

from __future__ import annotations

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Callable

HERE = Path(__file__).parent


def variables(is_recorded: bool) -> dict[str, str]:
    preloads = os.environ["LD_PRELOAD"].split(":")
    kept = [path for path in preloads if is_recorded or not path.endswith("libwhyoom.so")]
    # Without the roll, `whyoom run` leaves each job to its own watcher.
    others = {name: value for name, value in os.environ.items() if name != "WHYOOM_ROLL"}
    return {**others, "LD_PRELOAD": ":".join(kept), "OMP_NUM_THREADS": "1"}


def figures_of(command: list[str], is_recorded: bool) -> dict[str, float]:
    printed = subprocess.check_output(command, env=variables(is_recorded))
    figures: dict[str, float] = json.loads(printed)
    return figures


def cpu_seconds(step: Callable[[], object], times: int) -> float:
    """Other work on the machine only ever adds time, so the fast steps are the true ones."""
    seconds = []
    for _ in range(times):
        start = time.process_time()
        step()
        seconds.append(time.process_time() - start)
    return sorted(seconds)[times // 20]


def resident_mib() -> float:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmRSS")) / 1024
