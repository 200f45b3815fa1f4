"""models.py NAME: a real model, with one planted OOM and then one from a batch that grows."""

import contextlib
import sys
from pathlib import Path

import torch
from facts import bytes_by_layer, facts, note_counters_at_each_oom, overflow


def resnet():
    from torchvision.models import resnet18

    model = resnet18().cuda()

    def loss(batch):
        labels = torch.zeros(batch, dtype=torch.long).cuda()
        logits = model(torch.randn(batch, 3, 224, 224, device="cuda"))
        return torch.nn.functional.cross_entropy(logits, labels)

    return [model], loss


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=3, n_embd=256, n_head=4)).cuda()

    def loss(batch):
        tokens = torch.randint(0, 50000, (batch, 128)).cuda()
        return model(input_ids=tokens, labels=tokens).loss

    return [model], loss


def gan():
    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    from gan import LATENT, Discriminator, Generator

    gen, dis = Generator().cuda(), Discriminator(2).cuda()
    return [gen, dis], lambda batch: dis(gen(torch.randn(batch, LATENT, device="cuda"))).mean()


def measure_leaves(models, loss):
    """With every input and output held, what a leaf adds to the counter is what it owns."""
    held, grown, hooks = [], {}, []
    for model in models:
        for name, module in model.named_modules():
            if list(module.children()):
                continue
            key = f"{type(model).__name__}/{name}"

            def before(_, inputs, key=key):
                held.append(inputs)
                grown[key] = grown.get(key, 0) - torch.cuda.memory_allocated()

            def after(_, __, output, key=key):
                held.append(output)
                grown[key] += torch.cuda.memory_allocated()

            hooks += [module.register_forward_pre_hook(before), module.register_forward_hook(after)]
    held.append(loss(1))
    with contextlib.suppress(RuntimeError):
        overflow()
    for hook in hooks:
        hook.remove()
    held.clear()
    return grown


def main():
    note_counters_at_each_oom()
    models, loss = globals()[sys.argv[1]]()
    optimizer = torch.optim.AdamW([p for model in models for p in model.parameters()])
    loss(1).backward()
    optimizer.step()
    for role, tensors_of in {
        "parameter": lambda p: [p],
        "gradient": lambda p: [p.grad],
        "optimizer": lambda p: optimizer.state[p].values(),
    }.items():
        facts[role] = {
            f"{type(model).__name__}/{layer}": size
            for model in models
            for layer, size in bytes_by_layer(model, tensors_of).items()
        }
    facts["activation"] = measure_leaves(models, loss)
    for facts["step"] in range(2, 20):
        loss(2 ** facts["step"]).backward()
        optimizer.step()


main()
