import torch
import torchvision

model = torchvision.models.resnet18().cuda().eval()
features = []
model.layer1.register_forward_hook(lambda m, i, out: features.append(out.detach()))
model.layer2.register_forward_hook(lambda m, i, out: features.append(out.detach()))
images = torch.randn(48, 3, 224, 224)
with torch.no_grad():
    for i in range(80):
        model(images.cuda())
        print("step", i)
print("patch bank:", len(features))
