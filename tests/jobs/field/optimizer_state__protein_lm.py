import torch
import torch.nn.functional as F
from torch import nn

with torch.device("cuda"):
    model = nn.Sequential(
        nn.Embedding(33, 1024),
        *[nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True) for _ in range(12)],
        nn.Linear(1024, 33),
    )
opt = torch.optim.AdamW(model.parameters(), 1e-4)
for step in range(8):
    seq = torch.randint(33, (1, 128)).cuda()
    (F.cross_entropy(model(seq).transpose(1, 2), seq) / 4).backward()
    if step % 4 == 3:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        opt.step()
        opt.zero_grad()
    print("micro-batch", step)
