"""For PyTorch before 1.13, whose built-in cuBLAS and cuDNN the simulator cannot replace."""

import torch


class Scale(torch.nn.Module):
    def forward(self, x):
        return x * 2  # @scale


model = torch.nn.Sequential(Scale())
held = []
try:
    while True:
        held.append(model(torch.empty(25 << 20, device="cuda")))
finally:
    print(torch.cuda.memory_reserved())
