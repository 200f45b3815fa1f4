"""One rank of a sharded job that runs out of memory in step 2.

    sharded.py ddp|fsdp|fully_shard|zero forward|gather|none

With `forward`, an activation of blocks.2 is refused. With `gather`, the card is filled just after
blocks.2 has run, and the next weights to be gathered are refused.
"""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

WIDTH = 2048
how, where = sys.argv[1:3]
step = 0
ballast = []


def fill_the_card():
    for size in (256 << 20, 16 << 20):
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            while True:
                ballast.append(torch.empty(size, dtype=torch.uint8, device="cuda"))


class Block(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index = index
        # Each has a size of its own, so that a weight cannot pass for another's.
        self.up = nn.Linear(WIDTH, WIDTH + 512 * index, bias=False)
        self.down = nn.Linear(WIDTH + 512 * index, WIDTH, bias=False)

    def forward(self, x):
        if (step, self.index, where) == (2, 2, "forward"):
            x.new_empty(1 << 32)
        x = self.down(self.up(x).relu())
        if (step, self.index, where) == (2, 2, "gather"):
            fill_the_card()
        return x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(index) for index in range(5))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def with_adam(model):
    optimizer = torch.optim.Adam(model.parameters())
    return model, lambda loss: (loss.backward(), optimizer.step(), None)


def ddp():
    return with_adam(nn.parallel.DistributedDataParallel(Net().cuda()))


def fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    options = {"auto_wrap_policy": ModuleWrapPolicy({Block}), "forward_prefetch": True}
    return with_adam(FullyShardedDataParallel(Net().cuda(), **options))


def fully_shard():
    try:
        from torch.distributed.fsdp import fully_shard
    except ImportError:
        from torch.distributed._composable.fsdp import fully_shard
    model = Net().cuda()
    for block in model.blocks:
        fully_shard(block)
    for block, following in zip(model.blocks, model.blocks[1:]):
        if hasattr(block, "set_modules_to_forward_prefetch"):
            block.set_modules_to_forward_prefetch([following])
    return with_adam(fully_shard(model))


def zero():
    import deepspeed

    model = Net()
    sharding = {
        "stage": 3,
        "reduce_bucket_size": 10_000_000,
        "stage3_prefetch_bucket_size": 12_000_000,
        "stage3_max_reuse_distance": 0,
    }
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.Adam(model.parameters()),
        config={"train_micro_batch_size_per_gpu": 8, "zero_optimization": sharding},
    )
    return engine, lambda loss: (engine.backward(loss), engine.step())


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
model, finish = globals()[how]()
while (step := step + 1) <= 3:
    finish(model(torch.zeros(8, WIDTH, device="cuda")).sum())
dist.destroy_process_group()
