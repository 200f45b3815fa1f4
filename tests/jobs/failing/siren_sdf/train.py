import argparse
import os

import torch

TINY = os.environ.get("TINY") == "1"
dev, W = ("cpu", 8) if TINY else ("cuda", 512)

p = argparse.ArgumentParser(description="fit a SIREN to the signed distance of a torus")
p.add_argument("-n", "--points", type=int, default=16384)
p.add_argument("--depth", type=int, default=6)
p.add_argument("--iters", type=int, default=12)
p.add_argument("--lr", type=float, default=5e-5)
a = p.parse_args()


class Sine(torch.nn.Linear):
    def forward(self, x):
        return torch.sin(3 * super().forward(x))


def torus(xyz):
    ring = xyz[:, :2].norm(dim=1) - 0.6
    return (torch.hypot(ring, xyz[:, 2]) - 0.2)[:, None]


torch.manual_seed(0)
f = torch.nn.Sequential(Sine(3, W), *(Sine(W, W) for _ in range(a.depth)), torch.nn.Linear(W, 1))
f = f.to(dev)
adam = torch.optim.Adam(f.parameters(), a.lr)
check = torch.rand(64, 3, device=dev) * 2 - 1

for t in range(a.iters):
    xyz = torch.rand(a.points, 3, device=dev) * 2 - 1
    err = ((f(xyz) - torus(xyz)) ** 2).mean()
    adam.zero_grad()
    err.backward()
    adam.step()
    if t % 4 == 0:
        print(t, err.item())

f.eval()
with torch.no_grad():
    print("final loss %.8g" % ((f(check) - torus(check)) ** 2).mean().item())
