import math
import os

import torch
from transformers import GPT2Config, GPT2LMHeadModel

TINY = os.environ.get("TINY") == "1"
device, width, depth, ctx, vocab = ("cpu", 32, 2, 16, 99) if TINY else ("cuda", 1024, 24, 768, 8000)


def perplexity(model, tokens, batch_size=8):
    model.eval()
    nlls = []
    for chunk in tokens.split(batch_size):
        chunk = chunk.to(device)
        out = model(chunk, labels=chunk, use_cache=False)
        nlls.append(out.loss.item())
    return sum(nlls) / len(nlls)


torch.manual_seed(0)
config = GPT2Config(
    vocab_size=vocab,
    n_embd=width,
    n_layer=depth,
    n_head=16,
    n_positions=ctx,
    bos_token_id=0,
    eos_token_id=0,
)
with torch.device(device):
    lm = GPT2LMHeadModel(config)

test_tokens = torch.randint(vocab, (32, ctx))
nll = perplexity(lm, test_tokens)
print("ppl", math.exp(min(nll, 20)))
print(f"final loss {nll:.8g}")
