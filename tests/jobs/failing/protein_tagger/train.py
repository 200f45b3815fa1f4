# secondary structure tagger. Settings come from the sbatch script's environment.
import math
import os

import torch
import torch.nn as nn

TINY = os.environ.get("TINY") == "1"
DEV, L, D, DEPTH = ("cpu", 12, 16, 2) if TINY else ("cuda", 1536, 256, 6)
BATCH = int(os.environ.get("BATCH", 16))
ACCUM = int(os.environ.get("ACCUM", 2))
UPDATES = int(os.environ.get("UPDATES", 3))
LR = float(os.environ.get("LR", "1e-3"))
HEADS = 8


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(D, D) for _ in range(4))
        self.ff = nn.Sequential(nn.Linear(D, 4 * D), nn.ReLU(), nn.Linear(4 * D, D))
        self.n1, self.n2 = nn.LayerNorm(D), nn.LayerNorm(D)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        b, n, _ = x.size()
        q, k, v = (f(x).view(b, n, HEADS, -1).transpose(1, 2) for f in (self.q, self.k, self.v))
        scores = torch.matmul(q, k.transpose(-2, -1)) / math.sqrt(D // HEADS)
        attn = torch.softmax(scores, dim=-1)
        ctx = torch.matmul(attn, v).transpose(1, 2).contiguous().view(b, n, D)
        x = self.n1(x + self.drop(self.o(ctx)))
        return self.n2(x + self.drop(self.ff(x)))


torch.manual_seed(5)
model = nn.Sequential(nn.Embedding(25, D), *[Layer() for _ in range(DEPTH)], nn.Linear(D, 8))
model.to(DEV)
residues = torch.randint(25, (BATCH * ACCUM * UPDATES, L))
dataset = torch.utils.data.TensorDataset(residues, residues % 8)
loader = torch.utils.data.DataLoader(dataset, batch_size=BATCH)
opt = torch.optim.Adam(model.parameters(), LR)
ce = nn.CrossEntropyLoss()

for i, (seq, tags) in enumerate(loader):
    loss = ce(model(seq.to(DEV)).transpose(1, 2), tags.to(DEV)) / ACCUM
    loss.backward()
    if (i + 1) % ACCUM == 0:
        opt.step()
        opt.zero_grad()

model.eval()
with torch.no_grad():
    seq, tags = dataset[:2]
    print(f"final loss {ce(model(seq.to(DEV)).transpose(1, 2), tags.to(DEV)).item():.8g}")
