"""pytorch_job.py [--history]: prints the CPU time and the tensors of a step of each workload.

With --history, also the time under PyTorch's own recorder.
"""

from __future__ import annotations

import json
import sys
from typing import Callable

import torch
from measuring import cpu_seconds, resident_mib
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


def tensors_made() -> int:
    return int(torch.cuda.memory_stats()["allocation.all.allocated"])


def main() -> None:
    figures: dict[str, float] = {}
    steps = {workload.__name__: workload() for workload in (transformer, resnet, generation)}
    for name, step in steps.items():
        figures[name] = cpu_seconds(step, 100)
        before = tensors_made()
        step()
        figures[f"{name} tensors"] = tensors_made() - before
    held = [torch.empty(1, device="cuda") for _ in range(LIVE_TENSORS)]
    figures["resident"] = resident_mib()
    del held
    for stacks in ("python", "all") if "--history" in sys.argv else ():
        torch.cuda.memory._record_memory_history(stacks=stacks, max_entries=100_000)
        figures.update({f"{name} {stacks}": cpu_seconds(step, 60) for name, step in steps.items()})
        torch.cuda.memory._record_memory_history(None)
    print(json.dumps(figures))


main()
