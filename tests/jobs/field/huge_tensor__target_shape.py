import torch
from torch import nn

X, y = torch.randn(40000, 8), torch.randn(40000)
model = nn.Sequential(
    nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
).cuda()
opt = torch.optim.Adam(model.parameters())
for i in range(0, 1536, 256):
    opt.zero_grad()
    ((model(X[i : i + 256].cuda()) - y[i : i + 256].cuda()) ** 2).mean().backward()
    opt.step()
with torch.no_grad():
    rmse = ((model(X[20000:].cuda()) - y[20000:].cuda()) ** 2).mean().sqrt()
print("test RMSE", rmse.item())
