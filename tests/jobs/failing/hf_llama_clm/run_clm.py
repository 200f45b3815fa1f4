import os
from dataclasses import dataclass, field

import torch
from transformers import (
    AutoModelForCausalLM,
    HfArgumentParser,
    LlamaConfig,
    Trainer,
    TrainingArguments,
    set_seed,
)

TINY = os.environ.get("TINY") == "1"
D, DEPTH, BLOCK, VOCAB = (32, 2, 16, 128) if TINY else (1024, 16, 1024, 32000)


@dataclass
class ModelArguments:
    hidden_size: int = field(default=D)
    num_layers: int = field(default=DEPTH)
    vocab_size: int = field(default=VOCAB)


@dataclass
class DataArguments:
    block_size: int = field(default=BLOCK, metadata={"help": "Tokens per packed example."})
    num_examples: int = field(default=96)


def main():
    parser = HfArgumentParser((ModelArguments, DataArguments, TrainingArguments))
    parser.set_defaults(use_cpu=TINY)
    model_args, data_args, training_args = parser.parse_args_into_dataclasses()
    set_seed(training_args.seed)

    blocks = torch.randint(model_args.vocab_size, (data_args.num_examples, data_args.block_size))
    train_dataset = [{"input_ids": b, "labels": b} for b in blocks]
    config = LlamaConfig(
        vocab_size=model_args.vocab_size,
        hidden_size=model_args.hidden_size,
        intermediate_size=4 * model_args.hidden_size,
        num_hidden_layers=model_args.num_layers,
        num_attention_heads=8,
    )
    with torch.device(training_args.device):
        model = AutoModelForCausalLM.from_config(config)

    Trainer(model=model, args=training_args, train_dataset=train_dataset).train()

    model.eval()
    batch = blocks[:2].to(training_args.device)
    with torch.no_grad():
        print(f"final loss {model(input_ids=batch, labels=batch).loss.item():.8g}")


if __name__ == "__main__":
    main()
