import torch
from torch import nn

# channel statistics of the training tiles, quicker on the GPU
tiles = torch.zeros(1500, 3, 256, 256).cuda()
mean = tiles.mean((0, 2, 3)).view(1, 3, 1, 1)
del tiles

net = (
    nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1),
        nn.ReLU(True),
        nn.MaxPool2d(8),
        nn.Conv2d(64, 512, 3, padding=1),
        nn.ReLU(True),
        nn.MaxPool2d(4),
        nn.Conv2d(512, 512, 3, padding=1),
        nn.ReLU(True),
        nn.Conv2d(512, 2, 1),
    )
    .cuda()
    .eval()
)
with torch.no_grad():
    slide = torch.zeros(1, 3, 2200, 2200).cuda() - mean
    print(net(slide).argmax(1).shape)
