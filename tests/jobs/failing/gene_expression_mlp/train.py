"""Predict post-perturbation expression from the baseline profile."""

import json
import os
import sys

import torch
from torch import nn

TINY = os.environ.get("TINY") == "1"
device, shrink = ("cpu", {"genes": 50, "hidden": 32}) if TINY else ("cuda", {})


class Perturbation(nn.Module):
    def __init__(self, genes, hidden, layers):
        super().__init__()
        self.inp = nn.Linear(genes, hidden)
        self.trunk = nn.ModuleList([nn.Linear(hidden, hidden) for _ in range(layers)])
        self.out = nn.Linear(hidden, genes)

    def forward(self, x):
        h = self.inp(x)
        for layer in self.trunk:
            h = h + layer(torch.relu(h))
        return self.out(h)


with open(sys.argv[1]) as f:
    conf = json.load(f)
conf["model"].update(shrink)
torch.manual_seed(conf["seed"])

with torch.device(device):
    net = Perturbation(**conf["model"])
    before = torch.randn(conf["steps"], conf["batch_size"], conf["model"]["genes"])
after = before.roll(1, -1).tanh()
print(f"{sum(p.numel() for p in net.parameters()) / 1e6:.0f}M parameters")

optimizer = torch.optim.AdamW(net.parameters(), **conf["optimizer"])
criterion = nn.MSELoss()
for x, y in zip(before, after):
    optimizer.zero_grad()
    criterion(net(x), y).backward()
    optimizer.step()

net.eval()
with torch.no_grad():
    print(f"final loss {criterion(net(before[0, :4]), after[0, :4]).item():.8g}")
