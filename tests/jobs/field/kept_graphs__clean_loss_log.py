import torch
import torch.nn.functional as F
import torchvision

model = torchvision.models.resnet18(num_classes=10).cuda()
opt = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
history = {"noisy": [], "clean": []}
for step in range(40):
    x, y = torch.randn(32, 3, 96, 96).cuda(), torch.randint(0, 10, (32,)).cuda()
    loss = F.cross_entropy(model(x + 0.1 * torch.randn_like(x)), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    history["noisy"].append(loss.item())
    history["clean"].append(F.cross_entropy(model(x), y))
    print("step", step)
