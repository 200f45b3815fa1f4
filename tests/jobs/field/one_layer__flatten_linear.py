import torch
import torch.nn.functional as F
from torch import nn


class XrayNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 64, 3, padding=1)
        self.fc1, self.fc2, self.fc3 = (
            nn.Linear(64 * 64 * 64, 600),
            nn.Linear(600, 64),
            nn.Linear(64, 2),
        )

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.max_pool2d(F.relu(self.conv2(x)), 2)
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(x.flatten(1))))))


with torch.device("cuda"):
    net = XrayNet()
opt = torch.optim.Adam(net.parameters())
for step in range(3):
    opt.zero_grad()
    F.cross_entropy(
        net(torch.randn(8, 1, 256, 256).cuda()), torch.randint(0, 2, (8,)).cuda()
    ).backward()
    opt.step()
    print("step", step)
