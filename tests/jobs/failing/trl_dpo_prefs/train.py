import argparse
import copy
import os

import torch
import toy_text
from datasets import Dataset
from transformers import LlamaConfig, LlamaForCausalLM, set_seed
from trl import DPOConfig, DPOTrainer

TINY = os.environ.get("TINY") == "1"
device, dim, n_tok, vocab = ("cpu", 32, 6, 128) if TINY else ("cuda", 1536, 640, 32000)

cli = argparse.ArgumentParser()
cli.add_argument("--batch-size", type=int, default=8)
cli.add_argument("--accum", type=int, default=1)
cli.add_argument("--beta", type=float, default=0.1)
cli.add_argument("--lr", type=float, default=1e-4)
flags = cli.parse_args()

set_seed(0)
tok = toy_text.load_tokenizer()
prefs = Dataset.from_list(
    [
        {
            "prompt": toy_text.sentence(n_tok // 2),
            "chosen": " " + toy_text.sentence(n_tok),
            "rejected": " " + toy_text.sentence(n_tok),
        }
        for _ in range(96)
    ]
)

with torch.device(device):
    policy = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=vocab,
            hidden_size=dim,
            intermediate_size=3 * dim,
            num_hidden_layers=4,
            num_attention_heads=4,
            tie_word_embeddings=True,
        )
    )
reference = copy.deepcopy(policy)

config = DPOConfig(
    output_dir="dpo",
    beta=flags.beta,
    learning_rate=flags.lr,
    num_train_epochs=1,
    per_device_train_batch_size=flags.batch_size,
    gradient_accumulation_steps=flags.accum,
    bf16=not TINY,
    use_cpu=TINY,
    save_strategy="no",
    report_to="none",
)
DPOTrainer(policy, reference, args=config, train_dataset=prefs, processing_class=tok).train()

policy.eval()
ids = tok([prefs[i]["chosen"] for i in range(2)], return_tensors="pt").input_ids.to(device)
with torch.no_grad():
    print(f"final loss {policy(input_ids=ids, labels=ids).loss.item():.8g}")
