"""Embed the gallery for image retrieval."""

import argparse
import os

import torch
from timm.models.vision_transformer import VisionTransformer

TINY = os.environ.get("TINY") == "1"
dev, res, dim, depth = ("cpu", 32, 24, 1) if TINY else ("cuda", 224, 768, 6)

ap = argparse.ArgumentParser()
ap.add_argument("--batches", type=int, default=10)
ap.add_argument("--bs", type=int, default=128)
opt = ap.parse_args()

torch.manual_seed(3)
with torch.device(dev):
    backbone = VisionTransformer(img_size=res, embed_dim=dim, depth=depth, num_classes=0).eval()

gallery = []
with torch.inference_mode():
    for i in range(opt.batches):
        imgs = torch.rand(opt.bs, 3, res, res, device=dev)
        tokens = backbone.forward_features(imgs)
        gallery.append(tokens[:, 0])
    gallery = torch.cat(gallery)

print("gallery:", tuple(gallery.shape))
print(f"final loss {gallery.abs().mean().item():.8g}")
