"""pytorch_steps.py [STACKS]: measures three workloads. STACKS turns on PyTorch's recorder."""

from __future__ import annotations

import sys
from functools import partial
from typing import Callable

import torch
from measuring import cpu_seconds, resident_mib, serve
from torch import nn
from torchvision.models import resnet18

Step = Callable[[], None]
LIVE_TENSORS = 100_000


def training(model: nn.Module, batch: torch.Tensor) -> Step:
    optimizer = torch.optim.AdamW(model.cuda().parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    return step


def transformer() -> Step:
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    return training(model, torch.randn(2, 16, 64, device="cuda"))


def resnet() -> Step:
    return training(resnet18(), torch.randn(2, 3, 64, 64, device="cuda"))


class Decoder(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attend = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))
        self.cache: list[torch.Tensor] = []

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, *new = self.attend(self.norm(x)).chunk(3, -1)
        self.cache = [torch.cat(pair, 1) for pair in zip(self.cache, new)] or new
        x = x + (query @ self.cache[0].mT).softmax(-1) @ self.cache[1]
        result: torch.Tensor = x + self.mlp(self.norm(x))
        return result


def generation() -> Step:
    decoders = [Decoder() for _ in range(6)]
    model = nn.Sequential(nn.Embedding(512, 64), *decoders, nn.Linear(64, 512)).cuda().eval()

    def step() -> None:
        for decoder in decoders:
            decoder.cache = []
        token = torch.zeros(1, 1, dtype=torch.long, device="cuda")
        with torch.no_grad():
            for _ in range(8):
                token = model(token).argmax(-1)

    return step


def tensors_of(step: Step) -> float:
    def made() -> int:
        return int(torch.cuda.memory_stats()["allocation.all.allocated"])

    step()
    before = made()
    step()
    return made() - before


def resident_with_many() -> float:
    _held = [torch.empty(1, device="cuda") for _ in range(LIVE_TENSORS)]
    return resident_mib()


def main() -> None:
    measures: dict[str, Callable[[], float]] = {"resident": resident_with_many}
    for workload in (transformer, resnet, generation):
        step = workload()
        measures[workload.__name__] = partial(cpu_seconds, step)
        measures[f"{workload.__name__} tensors"] = partial(tensors_of, step)
    if len(sys.argv) > 1:
        torch.cuda.memory._record_memory_history(stacks=sys.argv[1], max_entries=100_000)
    serve(measures)


main()
