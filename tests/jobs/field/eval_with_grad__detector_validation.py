import torch
import torchvision
from torch import nn

backbone = torchvision.models.resnet18()
model = nn.Sequential(*list(backbone.children())[:-2], nn.Conv2d(512, 3 * 25, 1)).cuda()
opt = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for epoch in range(2):
    model.train()
    for _ in range(4):
        loss = (
            (model(torch.randn(8, 3, 416, 416).cuda()) - torch.randn(8, 75, 13, 13).cuda())
            .pow(2)
            .mean()
        )
        opt.zero_grad()
        loss.backward()
        opt.step()
    print("trained", epoch)
    model.eval()
    boxes = []
    for i in range(20):
        boxes.append(model(torch.randn(8, 3, 416, 416).cuda()).sigmoid().cpu())
        print("val", i)
