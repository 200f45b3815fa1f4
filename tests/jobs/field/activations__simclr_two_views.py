import torch
import torch.nn.functional as F
import torchvision

encoder = torchvision.models.resnet18(num_classes=128).cuda()
opt = torch.optim.SGD(encoder.parameters(), 0.3, momentum=0.9)
B = 64
for step in range(3):
    v1, v2 = torch.randn(B, 3, 224, 224).cuda(), torch.randn(B, 3, 224, 224).cuda()
    z1 = F.normalize(encoder(v1), dim=1)
    z2 = F.normalize(encoder(v2), dim=1)
    loss = F.cross_entropy(z1 @ z2.T / 0.1, torch.arange(B, device="cuda"))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
