import timm
import torch
import torch.nn.functional as F

with torch.device("cuda"):
    model = timm.create_model("vit_small_patch16_224", num_classes=102)


def run(params, lr, steps):
    opt = torch.optim.AdamW(params, lr=lr)
    for i in range(steps):
        x, y = torch.randn(64, 3, 224, 224).cuda(), torch.randint(0, 102, (64,)).cuda()
        F.cross_entropy(model(x), y).backward()
        opt.step()
        opt.zero_grad()
        print("step", i, "lr", lr)


# warm up the head, then fine-tune everything
model.requires_grad_(False)
model.head.requires_grad_(True)
run(model.head.parameters(), 1e-3, 4)
model.requires_grad_(True)
run(model.parameters(), 1e-5, 4)
