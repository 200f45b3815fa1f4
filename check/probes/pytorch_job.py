"""Trains for two steps, then fails in a known layer, and prints PyTorch's own figures."""

from __future__ import annotations

import json
import sys

import torch
from torch import Tensor, nn

TOO_LARGE = [1024, 1024, 1024, 1024]  # 4 TiB, so the card itself is never filled


class Head(nn.Module):
    overflow = False

    def forward(self, features: Tensor) -> Tensor:
        if self.overflow:
            return features.new_ones(TOO_LARGE)
        return features.square().mean()


def loaded_runtimes() -> list[str]:
    with open("/proc/self/maps") as maps:
        return sorted({line[line.index("/") :].strip() for line in maps if "libcudart" in line})


def main() -> None:
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} cannot use this GPU")
        sys.exit(77)
    head = Head()
    layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Linear(62, 64), head]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    try:
        for step in range(3):
            head.overflow = step == 2
            model(torch.randn(8, 3, 64, 64, device="cuda")).backward()
            optimizer.step()
    except RuntimeError:
        figures = {
            "version": torch.__version__,
            "allocated": torch.cuda.memory_allocated(),
            "reserved": torch.cuda.memory_reserved(),
            "parameters": sum(-(-p.numel() * 4 // 512) * 512 for p in model.parameters()),
            "shape": TOO_LARGE,
            "layer": str(layers.index(head)),
            "step": 3,
            "runtimes": loaded_runtimes(),
        }
        print(json.dumps(figures))
        raise


main()
