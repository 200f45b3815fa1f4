import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=256, n_head=4))
rows = [{"input_ids": t, "labels": t} for t in torch.randint(0, 50000, (200, 128))]


def accuracy(p):
    return {"acc": (p.predictions.argmax(-1)[:, :-1] == p.label_ids[:, 1:]).mean()}


args = TrainingArguments(
    "lm",
    per_device_train_batch_size=2,
    per_device_eval_batch_size=2,
    max_steps=2,
    save_strategy="no",
    report_to=[],
)
trainer = Trainer(
    model=model, args=args, train_dataset=rows, eval_dataset=rows, compute_metrics=accuracy
)
trainer.train()
print(trainer.evaluate())
