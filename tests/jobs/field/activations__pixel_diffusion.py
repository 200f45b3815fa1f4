import torch
import torch.nn.functional as F
from torch import nn


class Denoiser(nn.Module):
    def __init__(self, c=96):
        super().__init__()
        self.inp, self.time, self.out = (
            nn.Conv2d(3, c, 3, padding=1),
            nn.Linear(1, c),
            nn.Conv2d(c, 3, 3, padding=1),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(8, c), nn.SiLU(), nn.Conv2d(c, c, 3, padding=1))
            for _ in range(10)
        )

    def forward(self, x, t):
        h = self.inp(x)
        for block in self.blocks:
            h = h + block(h + self.time(t)[:, :, None, None])
        return self.out(h)


net = Denoiser().cuda()
ema = torch.optim.swa_utils.AveragedModel(net)
opt = torch.optim.AdamW(net.parameters(), 2e-4)
for step in range(5):
    x, t = torch.randn(64, 3, 96, 96).cuda(), torch.rand(64, 1).cuda()
    eps, a = torch.randn_like(x), t[:, :, None, None]
    with torch.autocast("cuda", torch.bfloat16):
        loss = F.mse_loss(net(a.sqrt() * x + (1 - a).sqrt() * eps, t), eps)
    loss.backward()
    opt.step()
    opt.zero_grad()
    ema.update_parameters(net)
    print("step", step)
