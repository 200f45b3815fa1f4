"""Trains a small convolutional and attention model, and prints what that took of the GPU."""

from __future__ import annotations

import json
import sys

import torch
from torch import nn


def main() -> None:
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} cannot use this GPU")
        sys.exit(77)
    model = nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.Conv2d(64, 128, 4, stride=4),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(256, 4, batch_first=True),
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(torch.randn(32, 3, 64, 64, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    figures = {
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
    }
    print(json.dumps(figures))


main()
