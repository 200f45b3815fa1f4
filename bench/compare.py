"""Runs job.py bare, under whyoom and under PyTorch's own recorder. scripts/bench starts it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

ROUNDS = 5


def measure(mode: str) -> dict[str, float]:
    preloads = os.environ["LD_PRELOAD"].split(":")
    if mode != "whyoom":
        preloads = [path for path in preloads if not path.endswith("libwhyoom.so")]
    command = [sys.executable, "-Wignore", str(Path(__file__).with_name("job.py"))]
    command += ["--history"] if mode == "PyTorch's recorder" else []
    printed = subprocess.check_output(command, env={**os.environ, "LD_PRELOAD": ":".join(preloads)})
    figures: dict[str, float] = json.loads(printed)
    return figures


def main() -> None:
    modes = ["bare", "whyoom", "PyTorch's recorder"]
    rounds = [{mode: measure(mode) for mode in modes} for _ in range(ROUNDS)]

    def least(mode: str, figure: str) -> float:
        return min(one[mode][figure] for one in rounds)

    def added(mode: str, figure: str) -> float:
        return least(mode, figure) - least("bare", figure)

    tensors = least("bare", "tensors")
    print(f"Simulated, bare: {least('bare', 'step') * 1e3:.2f} ms and {tensors:.0f} tensors a step")
    for mode in modes[1:]:
        mapped = added(mode, "RssFile") + added(mode, "RssShmem")
        print(
            f"{mode} adds {added(mode, 'step') / tensors * 1e6:.2f} us a tensor, and with "
            f"{least(mode, 'held')} live tensors {added(mode, 'RssAnon') / 1024:.0f} MiB of heap "
            f"and {mapped / 1024:.0f} MiB of mapped files."
        )
    print(f"Ratio of added time: {added(modes[1], 'step') / added(modes[2], 'step'):.2f}")


main()
