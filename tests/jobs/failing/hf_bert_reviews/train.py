import os

import torch
from datasets import Dataset
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

TINY = os.environ.get("TINY") == "1"
device, hidden, layers, max_len = ("cpu", 24, 2, 16) if TINY else ("cuda", 768, 12, 512)

torch.manual_seed(42)
ids = torch.randint(1, 30522, (256, max_len))
reviews = Dataset.from_dict({"input_ids": ids.numpy(), "label": (ids[:, 1] % 2).numpy()})

config = BertConfig(hidden_size=hidden, num_hidden_layers=layers, intermediate_size=4 * hidden)
with torch.device(device):
    model = BertForSequenceClassification(config)

training_args = TrainingArguments(
    output_dir="results",
    num_train_epochs=1,
    per_device_train_batch_size=64,
    learning_rate=2e-4,
    weight_decay=0.01,
    save_strategy="no",
    report_to="none",
    use_cpu=device == "cpu",
)
trainer = Trainer(model=model, args=training_args, train_dataset=reviews)
trainer.train()

model.eval()
with torch.no_grad():
    sample = ids[:4].to(device)
    print(f"final loss {model(sample, labels=sample[:, 1] % 2).loss.item():.8g}")
