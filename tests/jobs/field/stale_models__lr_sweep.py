import torch
import torchvision

results = []
for lr in (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5):
    with torch.device("cuda"):
        model = torchvision.models.resnet50(num_classes=10)
    opt = torch.optim.Adam(model.parameters(), lr)
    for _ in range(2):
        x, y = torch.randn(8, 3, 128, 128).cuda(), torch.randint(0, 10, (8,)).cuda()
        opt.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
    results.append({"lr": lr, "loss": loss.item(), "model": model, "optimizer": opt})
    print("step: trial", lr)
print(min(results, key=lambda r: r["loss"])["lr"])
