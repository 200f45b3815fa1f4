import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

reviews = [{"input_ids": torch.randint(1000, 30000, (512,)), "labels": i % 2} for i in range(128)]
config = BertConfig(
    hidden_size=512, num_hidden_layers=8, num_attention_heads=8, intermediate_size=2048
)
with torch.device("cuda"):
    model = BertForSequenceClassification(config)
args = TrainingArguments(
    "imdb", per_device_train_batch_size=32, max_steps=3, save_strategy="no", report_to=[]
)
Trainer(model=model, args=args, train_dataset=reviews).train()
