import torch
import torch.nn.functional as F
from torch import nn


class MessagePassing(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.msg, self.upd = nn.Linear(2 * d, d), nn.Linear(d, d)

    def forward(self, h, src, dst):
        m = F.relu(self.msg(torch.cat([h[src], h[dst]], -1)))
        return h + self.upd(torch.zeros_like(h).index_add(0, dst, m))


embed, head = nn.Linear(32, 128).cuda(), nn.Linear(128, 1).cuda()
layers = nn.ModuleList(MessagePassing(128) for _ in range(12)).cuda()
opt = torch.optim.Adam([*embed.parameters(), *layers.parameters(), *head.parameters()])
for step in range(5):
    atoms, edges = torch.randn(20000, 32).cuda(), torch.randint(20000, (2, 160000)).cuda()
    h = embed(atoms)
    for layer in layers:
        h = layer(h, *edges)
    loss = F.mse_loss(head(h), torch.randn(20000, 1).cuda())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
