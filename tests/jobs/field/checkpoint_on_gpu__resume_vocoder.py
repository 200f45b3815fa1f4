import os

import torch
from torch import nn


def build():
    with torch.device("cuda"):
        return nn.Sequential(
            nn.Conv1d(80, 1024, 7, padding=3),
            *[
                nn.Sequential(nn.LeakyReLU(), nn.Conv1d(1024, 1024, 11, padding=5))
                for _ in range(16)
            ],
            nn.Conv1d(1024, 256, 1),
        )


model = build()
torch.save({"model": model.state_dict(), "step": 1000}, "last.pt")  # stands for an earlier run
ckpt = torch.load("last.pt")
os.remove("last.pt")
model.load_state_dict(ckpt["model"])
opt = torch.optim.SGD(model.parameters(), 1e-3)
for step in range(ckpt["step"], ckpt["step"] + 4):
    opt.zero_grad()
    loss = (model(torch.randn(8, 80, 384).cuda()) - torch.randn(8, 256, 384).cuda()).abs().mean()
    loss.backward()
    opt.step()
    print("step", step)
