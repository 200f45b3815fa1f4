import torch
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    def __init__(self, d=512):
        super().__init__()
        self.qkv, self.out = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(
            nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d)
        )

    def forward(self, x, past):
        q, k, v = (t.unflatten(-1, (8, 64)).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        if past is not None:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(x), (k, v)


embed, head = nn.Embedding(2048, 512).cuda(), nn.Linear(512, 2048).cuda()
layers = nn.ModuleList(Layer() for _ in range(8)).cuda().eval()
token, cache = torch.zeros(512, 1, dtype=torch.long).cuda(), [None] * 8
with torch.inference_mode():
    for t in range(300):
        x = embed(token)
        for i, layer in enumerate(layers):
            x, cache[i] = layer(x, cache[i])
        token = head(x).argmax(-1)
        print("token", t)
