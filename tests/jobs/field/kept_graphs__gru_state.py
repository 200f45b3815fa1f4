import torch
from torch import nn


class CharRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb, self.cell, self.head = (
            nn.Embedding(96, 256),
            nn.GRUCell(256, 1024),
            nn.Linear(1024, 96),
        )

    def forward(self, x, h):
        out = []
        for e in self.emb(x).unbind(1):
            h = self.cell(e, h)
            out.append(self.head(h))
        return torch.stack(out, 2), h


model = CharRNN().cuda()
text = torch.randint(0, 96, (512, 401))
h = torch.zeros(512, 1024).cuda()
for i in range(0, 400, 10):
    logits, h = model(text[:, i : i + 10].cuda(), h)
    loss = nn.functional.cross_entropy(logits, text[:, i + 1 : i + 11].cuda())
    model.zero_grad()
    loss.backward(retain_graph=True)  # without this: "backward through the graph a second time"
    for p in model.parameters():
        p.data.add_(p.grad, alpha=-0.1)
    print("step", i // 10)
