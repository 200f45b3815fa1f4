"""Fails while 1 GiB is paused, and again once it has been resumed."""

import contextlib

import torch
from torch_memory_saver import torch_memory_saver as saver


def fail():
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(8 << 30, dtype=torch.uint8, device="cuda")


awake = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
with saver.region():
    pausable = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
saver.pause()
fail()
saver.resume()
fail()
