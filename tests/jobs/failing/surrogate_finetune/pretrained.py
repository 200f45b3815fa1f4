"""The network, and a stand-in for the checkpoint that the pretraining run leaves behind."""

import torch
from torch import nn


def build(width, device):
    with torch.device(device):
        layers = [nn.Linear(32, width), nn.SiLU()]
        for _ in range(6):
            layers += [nn.Linear(width, width), nn.SiLU()]
        return nn.Sequential(*layers, nn.Linear(width, 1))


def write_checkpoint(path, width, device):
    weights = build(width, device).state_dict()
    moments = {
        i: {"exp_avg": torch.zeros_like(w), "exp_avg_sq": torch.zeros_like(w)}
        for i, w in enumerate(weights.values())
    }
    ema = {name: w.clone() for name, w in weights.items()}
    torch.save({"epoch": 90, "model": weights, "ema": ema, "optimizer": {"state": moments}}, path)
