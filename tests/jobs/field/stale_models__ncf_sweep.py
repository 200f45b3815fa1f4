import torch
import torch.nn.functional as F
from torch import nn


class NCF(nn.Module):
    def __init__(self):
        super().__init__()
        self.user, self.item = (
            nn.Embedding(200000, 64, device="cuda"),
            nn.Embedding(150000, 64, device="cuda"),
        )
        self.mlp = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 1)).cuda()

    def forward(self, u, i):
        return self.mlp(torch.cat([self.user(u), self.item(i)], -1)).squeeze(-1)


def trial(lr):
    model = NCF()
    opt = torch.optim.Adam(model.parameters(), lr)
    for _ in range(4):
        u, i = torch.randint(150000, (2, 1024)).cuda()
        loss = F.binary_cross_entropy_with_logits(model(u, i), torch.rand(1024).cuda())
        opt.zero_grad()
        loss.backward()
        opt.step()
    return {"lr": lr, "loss": loss.item(), "model": model}


results = []
for lr in torch.logspace(-4, -1, 20).tolist():
    results.append(trial(lr))
    print("trial", len(results))
