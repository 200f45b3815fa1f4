"""job.py [--history]: trains a small transformer, and prints what that cost as JSON."""

from __future__ import annotations

import json
import sys
import time

import torch
from torch import nn

STEPS = 300
LIVE_TENSORS = 100_000


def resident_kib() -> dict[str, int]:
    with open("/proc/self/status") as status:
        rows = (line.split() for line in status if line.startswith("Rss"))
        return {row[0].rstrip(":"): int(row[1]) for row in rows}


def main() -> None:
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(2, 16, 64, device="cuda")
    if "--history" in sys.argv:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)

    seconds = []
    for _ in range(STEPS):
        start = time.process_time()
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        seconds.append(time.process_time() - start)
    tensors = torch.cuda.memory_stats()["allocation.all.allocated"] / STEPS
    held = [torch.empty(1, device="cuda") for _ in range(LIVE_TENSORS)]
    # Other work on the machine only ever adds time, so the fast steps are the true ones.
    step = sorted(seconds)[STEPS // 20]
    print(json.dumps({"step": step, "tensors": tensors, "held": len(held), **resident_kib()}))


main()
