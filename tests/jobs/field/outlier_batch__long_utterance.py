import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

random.seed(0)
lengths = [random.randint(200, 900) for _ in range(16 * 40)]
lengths[16 * 27 + 5] = 11000
model = nn.Sequential(
    nn.Conv1d(80, 256, 5, padding=2),
    *[
        nn.Sequential(nn.Conv1d(256, 256, 5, padding=2), nn.BatchNorm1d(256), nn.GELU())
        for _ in range(8)
    ],
    nn.Conv1d(256, 42, 1),
).cuda()
opt = torch.optim.AdamW(model.parameters())
for step in range(40):
    feats = pad_sequence(
        [torch.randn(n, 80) for n in lengths[16 * step : 16 * step + 16]], batch_first=True
    ).cuda()
    phones = torch.randint(42, feats.shape[:2]).cuda()
    loss = F.cross_entropy(model(feats.transpose(1, 2)), phones)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
