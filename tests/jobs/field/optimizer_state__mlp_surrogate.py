import torch
from torch import nn

with torch.device("cuda"):
    layers = [nn.Linear(64, 3072)]
    for _ in range(12):
        layers += [nn.GELU(), nn.Linear(3072, 3072)]
    surrogate = nn.Sequential(*layers, nn.GELU(), nn.Linear(3072, 1))
opt = torch.optim.Adam(surrogate.parameters(), 1e-4)
for step in range(5):
    x, y = torch.randn(128, 64).cuda(), torch.randn(128, 1).cuda()
    opt.zero_grad()
    nn.functional.mse_loss(surrogate(x), y).backward()
    opt.step()
    print("step", step)
