import torch
from torch import nn


class SelfAttention(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.q, self.k, self.v = (
            nn.Conv2d(c, c // 8, 1),
            nn.Conv2d(c, c // 8, 1),
            nn.Conv2d(c, c, 1),
        )

    def forward(self, x):
        q, k, v = self.q(x).flatten(2), self.k(x).flatten(2), self.v(x).flatten(2)
        weights = torch.softmax(q.transpose(1, 2) @ k, -1)
        return x + (v @ weights.transpose(1, 2)).view_as(x)


net = nn.Sequential(
    nn.Conv2d(3, 64, 3, padding=1),
    nn.SiLU(),
    SelfAttention(64),
    nn.Conv2d(64, 64, 3, padding=1),
    nn.SiLU(),
    nn.Conv2d(64, 3, 3, padding=1),
).cuda()
opt = torch.optim.Adam(net.parameters())
for step in range(3):
    noise = torch.randn(12, 3, 64, 64).cuda()
    loss = nn.functional.mse_loss(net(torch.rand_like(noise) + noise), noise)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
