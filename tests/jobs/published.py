"""Jobs whose memory on a real GPU has been published. docs/fit.md has the sources.

    whyoom run --simulate 40GiB -- python tests/jobs/published.py

Prints for each the published figure, and the same counter of PyTorch's here. Both are bytes.
"""

import gc
import json

import torch
import torchvision
from transformers import Adafactor, BertConfig, BertForSequenceClassification

MIB = 1 << 20
V100_CONTEXT = 1343  # MiB, which that source measures and includes in each of its figures


def bert_large(batch=4, pieces=1, checkpointing=False, half=False, adafactor=False, steps=3):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24}
    # The source is older than fused attention, and than optimizers that take all tensors at once.
    config = BertConfig(**sizes, num_attention_heads=16, attn_implementation="eager")
    with torch.device("cuda"):
        model = BertForSequenceClassification(config)
    if checkpointing:
        model.activation_checkpointing_enable()
    if adafactor:
        optimizer = Adafactor(model.parameters(), 5e-5, relative_step=False, scale_parameter=False)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    tokens = torch.zeros(batch, 512, dtype=torch.long, device="cuda")
    for _ in range(steps):
        for _ in range(pieces):
            with torch.autocast("cuda", enabled=half):
                loss = model(tokens, labels=tokens[:, 0]).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    return torch.cuda.memory_reserved()


def vit_large(**options):
    with torch.device("meta"):
        model = torchvision.models.vit_l_16(**options)
    return model.to_empty(device="cuda")


def vit_tutorial(in_backward):
    model = vit_large()
    groups = [[weight] for weight in model.parameters()] if in_backward else [model.parameters()]
    optimizers = [torch.optim.Adam(group, foreach=not in_backward) for group in groups]

    def step(optimizer):
        optimizer.step()
        optimizer.zero_grad()

    for weight, optimizer in zip(model.parameters(), optimizers if in_backward else []):
        weight.register_post_accumulate_grad_hook(lambda _, own=optimizer: step(own))
    for _ in range(3):
        model(torch.empty(1, 3, 224, 224, device="cuda")).sum().backward()
        if not in_backward:
            step(optimizers[0])
    return torch.cuda.max_memory_allocated()


def vit_fine_tune(batch=64, half=False, dtype=torch.float32):
    model = vit_large(num_classes=10).to(dtype)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        with torch.autocast("cuda", enabled=half):
            logits = model(torch.empty(batch, 3, 224, 224, device="cuda", dtype=dtype))
        optimizer.zero_grad()
        logits.sum().backward()
        optimizer.step()
    return torch.cuda.max_memory_reserved()


def on_v100(mebibytes):
    return (mebibytes - V100_CONTEXT) * MIB


CASES = {
    "BERT-large, weights": (on_v100(2631), lambda: bert_large(steps=0)),
    "BERT-large, batch 4": (on_v100(14949), bert_large),
    "BERT-large, 4 x 1": (on_v100(8681), lambda: bert_large(1, 4)),
    "BERT-large, 4 x 1, checkpointing": (on_v100(6775), lambda: bert_large(1, 4, True)),
    "BERT-large, batch 4, fp16": (on_v100(13939), lambda: bert_large(half=True)),
    "BERT-large, batch 4, Adafactor": (on_v100(12295), lambda: bert_large(adafactor=True)),
    "ViT-L/16, batch 1": (6e9, lambda: vit_tutorial(False)),
    "ViT-L/16, batch 1, step in backward": (4e9, lambda: vit_tutorial(True)),
    "ViT-L/16, batch 64": (26.79e9, vit_fine_tune),
    "ViT-L/16, batch 64, fp16": (18.21e9, lambda: vit_fine_tune(half=True)),
    "ViT-L/16, batch 64, bfloat16": (13.82e9, lambda: vit_fine_tune(dtype=torch.bfloat16)),
}
figures = {}
for name, (published, job) in CASES.items():
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    figures[name] = [published, job()]
print(json.dumps(figures))
