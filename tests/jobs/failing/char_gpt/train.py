import os
from dataclasses import dataclass

import torch
import torch.nn as nn
from torch.nn import functional as F

TINY = dict(device="cpu", n_embd=24, n_layer=2, block_size=16) if os.getenv("TINY") == "1" else {}


@dataclass
class Config:
    device: str = "cuda"
    vocab_size: int = 256
    block_size: int = 1024
    n_layer: int = 12
    n_head: int = 12
    n_embd: int = 768
    batch_size: int = 48
    max_iters: int = 5
    learning_rate: float = 6e-4


class Block(nn.Module):
    def __init__(self, c):
        super().__init__()
        d, self.n_head = c.n_embd, c.n_head
        self.ln1, self.ln2 = nn.LayerNorm(d), nn.LayerNorm(d)
        self.qkv, self.proj = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d))

    def forward(self, x):
        B, T, C = x.shape
        q, k, v = self.qkv(self.ln1(x)).view(B, T, 3, self.n_head, -1).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(y.transpose(1, 2).reshape(B, T, C))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.wte = nn.Embedding(c.vocab_size, c.n_embd)
        self.wpe = nn.Parameter(torch.zeros(c.block_size, c.n_embd))
        self.blocks = nn.ModuleList(Block(c) for _ in range(c.n_layer))
        self.head = nn.Sequential(nn.LayerNorm(c.n_embd), nn.Linear(c.n_embd, c.vocab_size))

    def forward(self, idx, targets):
        x = self.wte(idx) + self.wpe
        for block in self.blocks:
            x = block(x)
        logits = self.head(x)
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())


cfg = Config(**TINY)
torch.manual_seed(1337)
with torch.device(cfg.device):
    model = GPT(cfg)
    data = torch.randint(cfg.vocab_size, (512, cfg.block_size + 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=cfg.learning_rate, betas=(0.9, 0.95))
for step in range(cfg.max_iters):
    rows = data[torch.randint(len(data), (cfg.batch_size,))]
    _, loss = model(rows[:, :-1], rows[:, 1:])
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")
model.eval()
with torch.no_grad():
    print(f"final loss {model(data[:2, :-1], data[:2, 1:])[1].item():.8g}")
