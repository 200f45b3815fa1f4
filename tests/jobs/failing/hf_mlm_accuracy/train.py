import os

import numpy as np
import torch
import transformers as tr

TINY = os.environ.get("TINY") == "1"
DEVICE, DIM, SEQ, VOCAB = ("cpu", 16, 12, 60) if TINY else ("cuda", 384, 256, 50265)
MASK_ID = 4
ARGS = dict(
    output_dir="mlm-legal",
    per_device_train_batch_size=8,
    per_device_eval_batch_size=8,
    num_train_epochs=1,
    learning_rate=5e-4,
    eval_strategy="epoch",
    save_strategy="no",
    report_to=[],
    use_cpu=DEVICE == "cpu",
)


class MaskedClauses(torch.utils.data.Dataset):
    def __init__(self, n):
        tokens = torch.randint(5, VOCAB, (n, SEQ))
        masked = (torch.arange(SEQ) % 6 == 1).expand(n, -1)
        self.inputs = tokens.masked_fill(masked, MASK_ID)
        self.labels = tokens.masked_fill(~masked, -100)

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, i):
        return {"input_ids": self.inputs[i], "labels": self.labels[i]}


def compute_metrics(eval_pred):
    logits, labels = eval_pred
    predictions = np.argmax(logits, axis=-1)
    keep = labels != -100
    return {"accuracy": float((predictions[keep] == labels[keep]).mean())}


tr.set_seed(0)
train_set, dev_set = MaskedClauses(40), MaskedClauses(128)
with torch.device(DEVICE):
    model = tr.RobertaForMaskedLM(
        tr.RobertaConfig(
            vocab_size=VOCAB,
            hidden_size=DIM,
            intermediate_size=4 * DIM,
            num_hidden_layers=4,
            num_attention_heads=4,
        )
    )

trainer = tr.Trainer(
    model,
    tr.TrainingArguments(**ARGS),
    train_dataset=train_set,
    eval_dataset=dev_set,
    compute_metrics=compute_metrics,
)
trainer.train()

model.eval()
with torch.no_grad():
    loss = model(**{k: v.to(DEVICE) for k, v in dev_set[:4].items()}).loss
print(f"final loss {loss.item():.8g}")
