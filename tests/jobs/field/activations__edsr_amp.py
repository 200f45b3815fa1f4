import torch
from torch import nn


class Res(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(c, c, 3, padding=1), nn.ReLU(True), nn.Conv2d(c, c, 3, padding=1)
        )

    def forward(self, x):
        return x + 0.1 * self.body(x)


net = nn.Sequential(
    nn.Conv2d(3, 64, 3, padding=1),
    *[Res(64) for _ in range(32)],
    nn.Conv2d(64, 12, 3, padding=1),
    nn.PixelShuffle(2),
).cuda()
opt = torch.optim.Adam(net.parameters(), 1e-4)
for patch in (48, 96, 192):  # progressive resizing
    for _ in range(2):
        lr, hr = (
            torch.rand(16, 3, patch, patch).cuda(),
            torch.rand(16, 3, 2 * patch, 2 * patch).cuda(),
        )
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = (net(lr) - hr).abs().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    print("step: patch", patch, "done")
