import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(
    nn.Conv2d(3, 32, 3, 2, 1),
    nn.BatchNorm2d(32),
    nn.ReLU(),
    nn.Conv2d(32, 64, 3, 2, 1),
    nn.BatchNorm2d(64),
    nn.ReLU(),
    nn.Conv2d(64, 19, 1),
    nn.Upsample(scale_factor=4, mode="bilinear"),
).cuda()
opt = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
preds, targets = [], []
for step in range(100):
    image, mask = torch.randn(8, 3, 256, 256).cuda(), torch.randint(19, (8, 256, 256)).cuda()
    logits = net(image)
    loss = F.cross_entropy(logits, mask)
    opt.zero_grad()
    loss.backward()
    opt.step()
    preds.append(logits.detach().softmax(1))
    targets.append(mask)
    print("step", step)
print("accuracy", (torch.cat(preds).argmax(1) == torch.cat(targets)).float().mean())
