import argparse
import os

import torch
import torch.nn.functional as F
import yaml
from torchvision.models.resnet import Bottleneck, ResNet

TINY = os.environ.get("TINY") == "1"
device, stages, size, base = ("cpu", [1] * 4, 16, 4) if TINY else ("cuda", [3, 4, 6, 3], None, 64)


def nt_xent(z, temperature):
    z = F.normalize(z, dim=1)
    sim = z @ z.T / temperature
    sim = sim.masked_fill(torch.eye(len(z), dtype=torch.bool, device=z.device), float("-inf"))
    positives = torch.arange(len(z), device=z.device).roll(len(z) // 2)
    return F.cross_entropy(sim, positives)


def two_views(images):
    return torch.cat([images + 0.1 * torch.randn_like(images), images.flip(-1)])


def main(cfg):
    torch.manual_seed(cfg["seed"])
    side = size or cfg["data"]["image_size"]
    with torch.device(device):
        encoder = ResNet(Bottleneck, stages, num_classes=512, width_per_group=base)
        projector = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(512, 128))
        probe = two_views(torch.rand(4, 3, side, side))
    model = torch.nn.Sequential(encoder, projector)
    sgd = torch.optim.SGD(model.parameters(), cfg["optim"]["lr"], cfg["optim"]["momentum"])

    for step in range(cfg["optim"]["steps"]):
        images = torch.rand(cfg["data"]["batch_size"], 3, side, side, device=device)
        loss = nt_xent(model(two_views(images)), cfg["loss"]["temperature"])
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        print(f"[{step}] nt-xent {loss.item():.3f}")

    model.eval()
    with torch.no_grad():
        print(f"final loss {nt_xent(model(probe), cfg['loss']['temperature']).item():.8g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", required=True)
    with open(parser.parse_args().config) as f:
        main(yaml.safe_load(f))
