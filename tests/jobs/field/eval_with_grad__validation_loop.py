import timm
import torch
import torch.nn.functional as F

model = timm.create_model("efficientnet_b0", num_classes=5).cuda()
opt = torch.optim.AdamW(model.parameters(), 1e-3)


def batches(n, size):
    for _ in range(n):
        yield torch.randn(size, 3, 224, 224).cuda(), torch.randint(0, 5, (size,)).cuda()


def validate():
    model.eval()
    correct = 0
    for x, y in batches(3, 48):
        correct += (model(x).argmax(1) == y).sum().item()
    return correct / 144


for epoch in range(2):
    model.train()
    for x, y in batches(3, 12):
        opt.zero_grad()
        F.cross_entropy(model(x), y).backward()
        opt.step()
        print("step done")
    print(epoch, validate())
