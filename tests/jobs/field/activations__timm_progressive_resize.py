"""Progressive resizing reaches full resolution without lowering the batch size."""

import timm
import torch

model = timm.create_model("resnet50", num_classes=37).cuda()
opt = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
criterion = torch.nn.CrossEntropyLoss()
for size in (96, 160, 224):
    for _ in range(3):
        images, labels = torch.randn(32, 3, size, size), torch.randint(37, (32,))
        loss = criterion(model(images.cuda()), labels.cuda())
        opt.zero_grad()
        loss.backward()
        opt.step()
    print("finished size", size)
