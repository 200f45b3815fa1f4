import os
from pathlib import Path

import torch
import yaml
from transformers import (
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    T5Config,
    T5ForConditionalGeneration,
    set_seed,
)

TINY = os.environ.get("TINY") == "1"
small, cut = (dict(d_model=16, d_ff=32, d_kv=4, num_layers=1), 32) if TINY else ({}, 1)

cfg = yaml.safe_load((Path(__file__).parent / "conf" / "summarise.yaml").read_text())
args = Seq2SeqTrainingArguments(use_cpu=TINY, **cfg["training"])
set_seed(args.seed)

config = T5Config(**cfg["model"] | small)
with torch.device(args.device):
    model = T5ForConditionalGeneration(config)

articles = torch.randint(2, config.vocab_size, (96, cfg["source_length"] // cut))
summaries = articles[:, : cfg["target_length"] // cut].clone()
pairs = [dict(input_ids=a, labels=s) for a, s in zip(articles, summaries)]

Seq2SeqTrainer(model=model, args=args, train_dataset=pairs).train()

model.eval()
with torch.no_grad():
    out = model(input_ids=articles[:2].to(args.device), labels=summaries[:2].to(args.device))
print(f"final loss {out.loss.item():.8g}")
