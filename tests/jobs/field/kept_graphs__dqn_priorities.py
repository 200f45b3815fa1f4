import collections

import torch
import torch.nn.functional as F
from torch import nn


def q_net():
    return nn.Sequential(
        nn.Conv2d(4, 32, 8, 4),
        nn.ReLU(),
        nn.Conv2d(32, 64, 4, 2),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(3136, 512),
        nn.ReLU(),
        nn.Linear(512, 6),
    ).cuda()


q, target = q_net(), q_net()
opt = torch.optim.Adam(q.parameters(), 1e-4)
stats = collections.defaultdict(list)
frames = torch.randint(255, (256, 4, 84, 84), dtype=torch.uint8)
for step in range(100):
    s, s2 = frames.cuda() / 255, frames.cuda() / 255
    a, r = torch.randint(6, (256, 1)).cuda(), torch.randn(256).cuda()
    with torch.no_grad():
        y = r + 0.99 * target(s2).max(1).values
    loss = F.smooth_l1_loss(q(s).gather(1, a).squeeze(1), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    stats["loss"].append(loss.item())
    stats["td_error"].append((q(s).gather(1, a).squeeze(1) - y).abs().mean())
    print("step", step)
