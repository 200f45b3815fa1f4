import random

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

random.seed(0)
lengths = [random.randint(80, 300) for _ in range(480)]
lengths[293] = 3400
proteins = [torch.randint(1, 21, (n,)) for n in lengths]
loader = DataLoader(proteins, batch_size=16, collate_fn=lambda b: pad_sequence(b, batch_first=True))
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), 4)
model = nn.Sequential(nn.Embedding(21, 256), encoder, nn.Linear(256, 21)).cuda()
opt = torch.optim.AdamW(model.parameters())
for step, seq in enumerate(loader):
    seq = seq.cuda()
    loss = nn.functional.cross_entropy(model(seq).transpose(1, 2), seq, ignore_index=0)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("step", step)
