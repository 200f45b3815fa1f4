import torch
import torch.nn.functional as F
from torch import nn


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj, self.head = nn.Linear(21, 128), nn.Linear(128, 21)
        self.enc = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 3
        )

    def forward(self, x):
        return self.head(self.enc(self.proj(x)))


model = Forecaster().cuda()
opt = torch.optim.Adam(model.parameters())
running_mae = 0
for step in range(60):
    x, y = torch.randn(32, 192, 21).cuda(), torch.randn(32, 192, 21).cuda()
    opt.zero_grad()
    F.mse_loss(model(x), y).backward()
    opt.step()
    held_x, held_y = torch.randn(32, 192, 21).cuda(), torch.randn(32, 192, 21).cuda()
    running_mae = 0.9 * running_mae + 0.1 * F.l1_loss(model(held_x), held_y)
    print("step", step)
