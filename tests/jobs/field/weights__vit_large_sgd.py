import timm
import torch

with torch.device("cuda"):
    model = timm.create_model("vit_large_patch32_224", num_classes=10)
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
for step in range(3):  # already down to one image per batch
    x, y = torch.randn(1, 3, 224, 224).cuda(), torch.tensor([3]).cuda()
    loss = torch.nn.functional.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("step", step)
