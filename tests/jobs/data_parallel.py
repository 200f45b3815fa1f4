"""One rank of a DDP job. Rank 1 gets a far longer batch in step 3, and the others wait for it."""

import os

import torch
import torch.distributed as dist
from torch import nn

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("gloo")
layers = nn.Sequential(*(nn.Linear(256, 256) for _ in range(8)))
model = nn.parallel.DistributedDataParallel(layers.cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(1, 6):
    length = 32768 if (step, dist.get_rank()) == (3, 1) else 128
    model(torch.zeros(8, length, 256, device="cuda")).sum().backward()  # @step
    optimizer.step()
