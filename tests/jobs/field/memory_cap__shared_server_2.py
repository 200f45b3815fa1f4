import torch
import torch.nn.functional as F
import torchvision


def setup(seed=0, share=0.3):
    torch.manual_seed(seed)
    torch.cuda.set_per_process_memory_fraction(share)
    return torch.device("cuda")


device = setup()
model = torchvision.models.mobilenet_v2(num_classes=37).to(device)
opt = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for step in range(4):
    loss = F.cross_entropy(
        model(torch.randn(12, 3, 224, 224).to(device)), torch.randint(37, (12,)).to(device)
    )
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("step", step)
