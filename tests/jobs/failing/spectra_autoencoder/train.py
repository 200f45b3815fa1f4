# denoising autoencoder for Raman spectra
import os
from collections import defaultdict

import torch
import torch.nn as nn
import torch.nn.functional as F

TINY = os.environ.get("TINY") == "1"
device, n_bins, hidden, n_iters = ("cpu", 64, 32, 40) if TINY else ("cuda", 8192, 1024, 300)

torch.manual_seed(0)
with torch.device(device):
    net = nn.Sequential(
        nn.Linear(n_bins, hidden),
        nn.ReLU(),
        nn.Linear(hidden, 16),
        nn.Linear(16, hidden),
        nn.ReLU(),
        nn.Linear(hidden, n_bins),
    )
opt = torch.optim.Adam(net.parameters(), lr=1e-3)
axis = torch.linspace(0, 1, n_bins, device=device)


def simulate(n):
    centre = torch.rand(n, 1, device=device)
    clean = torch.exp(-(((axis - centre) / 0.05) ** 2))
    return clean + 0.1 * torch.randn_like(clean), clean


test_noisy, test_clean = simulate(8)
history = defaultdict(list)
for it in range(n_iters):
    noisy, clean = simulate(512)
    recon = net(noisy)
    loss = F.mse_loss(recon, clean)
    mae = (recon - clean).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    history["mse"].append(loss.item())
    history["mae"].append(mae)
    if it % 20 == 19:
        print(it, {k: "%.4f" % (sum(v[-20:]) / 20) for k, v in history.items()})

net.eval()
with torch.no_grad():
    print("final loss %.8g" % F.mse_loss(net(test_noisy), test_clean).item())
