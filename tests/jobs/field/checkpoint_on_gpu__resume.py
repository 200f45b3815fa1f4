import os

import timm
import torch

with torch.device("cuda"):
    model = timm.create_model("vit_base_patch16_224", num_classes=10)
opt = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)


def train(steps):
    for step in range(steps):
        x, y = torch.randn(8, 3, 224, 224).cuda(), torch.randint(0, 10, (8,)).cuda()
        opt.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        opt.step()
        print("step", step, torch.cuda.max_memory_allocated() >> 20, "MiB")


train(3)
torch.save(
    {"model": model.state_dict(), "ema": {k: v.clone() for k, v in model.state_dict().items()}},
    "best.pt",
)
# go back to the best weights and continue with a lower rate
ckpt = torch.load("best.pt")
os.remove("best.pt")
model.load_state_dict(ckpt["model"])
opt.param_groups[0]["lr"] = 1e-4
train(3)
