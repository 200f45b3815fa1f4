"""A small GAN on 256 x 256 images whose discriminator does too much at full resolution.

It is an ordinary PyTorch script: nothing in it knows about whyoom. It trains on noise.
"""

from __future__ import annotations

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional

LATENT = 128
WIDTH = 128


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.conv2 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.conv1(features).relu_()
        change: Tensor = self.conv2(hidden)
        return change.add_(features).relu_()


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(LATENT, WIDTH * 8 * 8)
        self.up = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, padding=1) for _ in range(5))
        self.to_rgb = nn.Conv2d(WIDTH, 3, 1)

    def forward(self, latent: Tensor) -> Tensor:
        features = self.project(latent).view(-1, WIDTH, 8, 8)
        for conv in self.up:
            features = functional.interpolate(features, scale_factor=2)
            features = conv(features).relu_()
        return torch.tanh(self.to_rgb(features))


class Discriminator(nn.Module):
    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.from_rgb = nn.Conv2d(3, WIDTH, 1)
        self.res = nn.Sequential(*(Residual() for _ in range(blocks)))
        self.score = nn.Linear(WIDTH, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.res(self.from_rgb(images))
        scores: Tensor = self.score(features.mean((2, 3)))
        return scores


def train(batch: int, blocks: int, steps: int) -> None:
    gen = Generator().cuda()
    dis = Discriminator(blocks).cuda()
    gen_optimizer = torch.optim.Adam(gen.parameters(), lr=2e-4)
    dis_optimizer = torch.optim.Adam(dis.parameters(), lr=2e-4)
    for step in range(steps):
        real = torch.rand(batch, 3, 256, 256).cuda()
        fake = gen(torch.randn(batch, LATENT, device="cuda"))

        dis_optimizer.zero_grad()
        real_loss = functional.softplus(-dis(real)).mean()
        fake_loss = functional.softplus(dis(fake.detach())).mean()
        torch.autograd.backward(real_loss + fake_loss)
        dis_optimizer.step()

        gen_optimizer.zero_grad()
        torch.autograd.backward(functional.softplus(-dis(fake)).mean())
        gen_optimizer.step()
        print(f"step {step + 1} of {steps} done")


def blocks_to_overfill_card() -> int:
    """Each block keeps 512 MiB for backward at batch 4, so this many are too many for any card."""
    capacity: int = torch.cuda.get_device_properties(0).total_memory
    return capacity // (512 << 20) + 4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--blocks", type=int, help="default: more than this GPU can hold")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    train(options.batch, options.blocks or blocks_to_overfill_card(), options.steps)
