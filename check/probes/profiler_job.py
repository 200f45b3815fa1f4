"""Profiles a few operators, then fails, and prints whether the profiler saw the GPU."""

from __future__ import annotations

import json
import sys

import torch
from torch.profiler import ProfilerActivity, profile

if not torch.cuda.is_available():
    print(f"PyTorch {torch.__version__} cannot use this GPU")
    sys.exit(77)
matrix = torch.ones(256, 256, device="cuda")
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
    product = matrix @ matrix
    torch.cuda.synchronize()
kinds = {event.device_type.name for event in profiler.events() or []}
print(json.dumps({"profiled": sorted(kinds), "allocated": torch.cuda.memory_allocated()}))
torch.empty(1 << 40, device="cuda")
