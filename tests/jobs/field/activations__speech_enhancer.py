import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, dilation):
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv1d(64, 128, 1),
            nn.PReLU(),
            nn.GroupNorm(1, 128),
            nn.Conv1d(128, 128, 3, padding=dilation, dilation=dilation),
            nn.PReLU(),
            nn.GroupNorm(1, 128),
            nn.Conv1d(128, 64, 1),
        )

    def forward(self, x):
        return x + self.net(x)


model = nn.Sequential(
    nn.Conv1d(1, 64, 16, 8),
    *[Block(2 ** (i % 6)) for i in range(18)],
    nn.ConvTranspose1d(64, 1, 16, 8),
).cuda()
opt = torch.optim.Adam(model.parameters(), 1e-3)
for step in range(5):
    clean = torch.randn(16, 1, 64000).cuda()
    loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
