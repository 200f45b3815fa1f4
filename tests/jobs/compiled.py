"""compiled.py BACKEND whole|blocks|inference: a model under torch.compile runs out of memory."""

import gc
import sys

import torch
from torch import nn

ROWS = 8192


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.up = nn.Linear(64, hidden)
        self.act = nn.GELU()
        self.down = nn.Linear(hidden, 64)

    def forward(self, x):
        return self.down(self.act(self.up(x)))


class Net(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.blocks = nn.ModuleList(Block(width) for width in widths)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


backend, how = sys.argv[1:]
model = Net([1024, 2048, 1 << 16] if how != "blocks" else [1024] * 40).cuda()
if how == "blocks":
    for block in model.blocks:
        block.compile(backend=backend)
else:
    model = torch.compile(model, backend=backend)
gc.set_threshold(100, 1, 1)  # so that no graph is found only because it is yet to be collected
with torch.set_grad_enabled(how != "inference"):
    model(torch.empty(ROWS, 64, device="cuda", requires_grad=how == "blocks"))
