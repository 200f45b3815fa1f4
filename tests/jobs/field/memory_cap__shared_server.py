import torch
import torchvision


def setup(seed=0):
    torch.manual_seed(seed)
    torch.cuda.set_per_process_memory_fraction(0.3)  # copied from the lab's template
    return torch.device("cuda")


device = setup()
model = torchvision.models.mobilenet_v2(num_classes=20).to(device)
opt = torch.optim.RMSprop(model.parameters(), 1e-3)
for step in range(3):
    x, y = torch.randn(16, 3, 224, 224).to(device), torch.randint(0, 20, (16,)).to(device)
    opt.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    opt.step()
    print("step", step)
