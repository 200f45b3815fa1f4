"""The smaller retry runs inside the except block, where the failed attempt is still alive."""

import torch
from torch import nn

layers = [nn.Conv2d(3, 48, 3, padding=1)]
for _ in range(10):
    layers += [nn.GroupNorm(8, 48), nn.GELU(), nn.Conv2d(48, 48, 3, padding=1)]
model = nn.Sequential(*layers, nn.Conv2d(48, 1, 1)).cuda()
opt = torch.optim.Adam(model.parameters())


def backprop(images, parts):
    for part in images.chunk(parts):
        (model(part.cuda()).abs().mean() / parts).backward()


for _ in range(3):
    images = torch.rand(32, 3, 128, 128)
    opt.zero_grad()
    try:
        backprop(images, 1)
    except torch.OutOfMemoryError:
        print("out of memory, splitting the batch in four")
        torch.cuda.empty_cache()
        backprop(images, 4)
    opt.step()
