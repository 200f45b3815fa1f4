import torch
from transformers import T5Config, T5ForConditionalGeneration, Trainer, TrainingArguments

config = T5Config(d_model=768, d_ff=3072, num_layers=9, num_heads=12, decoder_start_token_id=0)
with torch.device("cuda"):
    model = T5ForConditionalGeneration(config)
pairs = [
    {"input_ids": torch.randint(5, 32000, (32,)), "labels": torch.randint(5, 32000, (16,))}
    for _ in range(16)
]
args = TrainingArguments(
    "summ",
    per_device_train_batch_size=1,
    gradient_accumulation_steps=2,
    max_steps=3,
    save_strategy="no",
    report_to=[],
)
Trainer(model=model, args=args, train_dataset=pairs).train()
