import torch
from torch import nn

net = (
    nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(inplace=True), nn.Conv2d(32, 4, 1))
    .cuda()
    .eval()
)
with torch.no_grad():
    # Colour statistics from one stack of tiles, then segment a whole scene.
    tiles = torch.rand(500, 3, 512, 512, device="cuda")
    mean = tiles.mean((0, 2, 3), keepdim=True)
    del tiles
    scene = torch.rand(1, 3, 3456, 3456, device="cuda") - mean
    print("scene ready")
    print(net(scene).argmax(1).shape)
