import torch
import torchvision
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

data = TensorDataset(torch.randn(128, 3, 224, 224), torch.randint(0, 37, (128,)))
loader = DataLoader(data, batch_size=64, shuffle=True)
model = torchvision.models.resnet50()
model.fc = nn.Linear(2048, 37)
model = model.cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for i, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = nn.functional.cross_entropy(model(x.cuda()), y.cuda())
    loss.backward()
    opt.step()
    print("step", i, loss.item())
