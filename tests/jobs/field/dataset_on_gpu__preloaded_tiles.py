import numpy as np
import torch
import torchvision
from torch.utils.data import DataLoader, TensorDataset

device = "cuda"
tiles = torch.from_numpy(np.zeros((37000, 3, 64, 64), np.float32)).to(device)
labels = torch.randint(0, 10, (37000,)).to(device)
loader = DataLoader(TensorDataset(tiles, labels), batch_size=192, shuffle=True)
model = torchvision.models.resnet18(num_classes=10).to(device)
opt = torch.optim.Adam(model.parameters())
for step, (x, y) in zip(range(4), loader):
    opt.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    opt.step()
    print("step", step)
