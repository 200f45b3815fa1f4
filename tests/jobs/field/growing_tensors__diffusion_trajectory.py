import torch
from torch import nn

net = (
    nn.Sequential(
        nn.Conv2d(3, 16, 3, 2, 1),
        nn.SiLU(),
        nn.Conv2d(16, 32, 3, 2, 1),
        nn.SiLU(),
        nn.ConvTranspose2d(32, 16, 4, 2, 1),
        nn.SiLU(),
        nn.ConvTranspose2d(16, 3, 4, 2, 1),
    )
    .cuda()
    .eval()
)


@torch.no_grad()
def sample(n, steps=1000):
    x = torch.randn(n, 3, 256, 256, device="cuda")
    frames = [x]
    for t in reversed(range(steps)):
        beta = 1e-4 + 0.02 * t / steps
        x = (x - beta * net(x)) / (1 - beta) ** 0.5 + beta**0.5 * torch.randn_like(x)
        frames.append(x)
        print("t", t)
    return frames


gif = sample(16)[::50]
