import torch
import torch.nn.functional as F
from torch import nn

ITEMS = 40000


class SASRec(nn.Module):
    def __init__(self):
        super().__init__()
        self.items, self.pos = nn.Embedding(ITEMS, 64), nn.Embedding(50, 64)
        self.enc = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(64, 2, 256, batch_first=True), 2
        )
        self.scores = nn.Linear(64, ITEMS)

    def forward(self, seq):
        return self.scores(self.enc(self.items(seq) + self.pos.weight))


model = SASRec().cuda()
opt = torch.optim.Adam(model.parameters())
for step in range(5):
    clicks = torch.randint(ITEMS, (96, 51)).cuda()
    logits = model(clicks[:, :-1])
    loss = F.cross_entropy(logits.reshape(-1, ITEMS), clicks[:, 1:].reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
