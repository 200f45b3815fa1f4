"""programs.py NAME: real training code. It prints all that whyoom could have changed."""

import json
import sys
import tempfile

import torch
from torch import nn

seen = {}


def tiny_gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(vocab_size=512, n_embd=64, n_layer=2, n_head=2))


def tokens():
    return [{"input_ids": row, "labels": row} for row in torch.randint(512, (16, 32))]


def network():
    return nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 8))


def train(model, steps=3):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(32, 64).cuda()).sum().backward()
        optimizer.step()


def trainer(model=None):
    from transformers import Trainer, TrainingArguments

    with tempfile.TemporaryDirectory() as folder:
        options = TrainingArguments(folder, max_steps=3, report_to=[], disable_tqdm=True)
        trained = Trainer(model or tiny_gpt(), options, train_dataset=tokens()).train()
    seen.setdefault("trained", []).append(trained.global_step)


def peft():
    from peft import LoraConfig, get_peft_model

    trainer(get_peft_model(tiny_gpt(), LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)))


def accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator(mixed_precision="fp16")
    model = tiny_gpt()
    parts = (torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(tokens(), 4))
    model, optimizer, loader = accelerator.prepare(model, *parts)
    for batch in loader:
        accelerator.backward(model(**batch).loss)
        optimizer.step()
        optimizer.zero_grad()


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network()

        def training_step(self, batch):
            return self.net(batch).sum()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    fitter = lightning.Trainer(max_steps=3, devices=1, enable_model_summary=False, **quiet)
    fitter.fit(Task(), torch.utils.data.DataLoader(torch.randn(64, 64), 8))
    seen["fitted"] = fitter.global_step


def fsdp():
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group(
        "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    train(fully_shard(network().cuda()))
    torch.distributed.destroy_process_group()


def compiled():
    train(torch.compile(network().cuda()))


def cuda_graphs():
    model = torch.cuda.make_graphed_callables(network().cuda(), (torch.randn(32, 64).cuda(),))
    train(model)
    graph, x = torch.cuda.CUDAGraph(), torch.zeros(1 << 22, device="cuda")
    with torch.cuda.graph(graph):
        seen["captured"] = list((x * 2).sin().shape)
    graph.replay()


def profiler():
    with torch.profiler.profile(profile_memory=True, record_shapes=True, with_stack=True) as run:
        train(network().cuda())
    events = [event for event in run.key_averages() if event.key.startswith("aten::")]
    seen["operators"] = {event.key: [event.count, event.device_memory_usage] for event in events}


def workers():
    for start in ("fork", "spawn"):
        options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": start}
        loader = torch.utils.data.DataLoader(torch.arange(64.0), 8, **options)
        seen[start] = [batch.tolist() for batch in loader if batch.cuda().numel()]


def recursion():
    def descend(depth):
        return descend(depth - 1) if depth else train(network().cuda())

    sys.setrecursionlimit(200_000)
    descend(100_000)


def plain():
    train(network().cuda(), 20)


if __name__ == "__main__":
    torch.manual_seed(0)
    for name in sys.argv[1:]:
        globals()[name]()
        seen[f"allocations after {name}"] = torch.cuda.memory_stats()["allocation.all.allocated"]
    peak = torch.cuda.max_memory_allocated()
    print(json.dumps({**seen, "peak": peak, "random": torch.rand(2).tolist()}))
