import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __init__(self, n):
        self.items = [(torch.zeros(1, 128, 1300).to("cuda"), i % 10) for i in range(n)]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[i]


model = nn.Sequential(
    nn.Conv2d(1, 16, 3, 2),
    nn.ReLU(),
    nn.Conv2d(16, 32, 3, 2),
    nn.ReLU(),
    nn.Conv2d(32, 64, 3, 2),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(64, 10),
).cuda()
opt = torch.optim.Adam(model.parameters())
train, val = Clips(2400), Clips(480)
print("loaded")
for step, (mel, genre) in zip(range(5), DataLoader(train, batch_size=32, shuffle=True)):
    loss = F.cross_entropy(model(mel), genre.cuda())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
