from torch import nn
from torch.nn import functional as F


def conv_bn(cin, cout, stride):
    return nn.Sequential(
        nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(inplace=True)
    )


class SmallFCN(nn.Module):
    def __init__(self, bands, classes, width):
        super().__init__()
        self.encoder = nn.Sequential(
            conv_bn(bands, width, 2), conv_bn(width, 2 * width, 2), conv_bn(2 * width, 4 * width, 2)
        )
        self.classifier = nn.Conv2d(4 * width, classes, 1)

    def forward(self, x):
        scores = self.classifier(self.encoder(x))
        return F.interpolate(scores, size=x.shape[-2:], mode="bilinear")
