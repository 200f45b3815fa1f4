import os

import torch
from torch import nn

tiny = os.environ.get("TINY") == "1"
device, samples, ch = ("cpu", 64, 4) if tiny else ("cuda", 5000, 64)
hp = {"lr": 1e-3, "batch": 32, "epochs": 2, "dropout": 0.3}

torch.manual_seed(7)
X_train = torch.randn(192, 2, samples, device=device)
y_train = torch.randint(5, (192,), device=device)
X_val = torch.randn(2048, 2, samples, device=device)
y_val = torch.randint(5, (2048,), device=device)

model = nn.Sequential(
    nn.Conv1d(2, ch, 15, padding=7),
    nn.BatchNorm1d(ch),
    nn.ReLU(),
    nn.Conv1d(ch, ch, 15, padding=7),
    nn.BatchNorm1d(ch),
    nn.ReLU(),
    nn.MaxPool1d(4),
    nn.Conv1d(ch, 2 * ch, 7, padding=3),
    nn.BatchNorm1d(2 * ch),
    nn.ReLU(),
    nn.AdaptiveAvgPool1d(1),
    nn.Flatten(),
    nn.Dropout(hp["dropout"]),
    nn.Linear(2 * ch, 5),
).to(device)
loss_fn = nn.CrossEntropyLoss()
optim = torch.optim.Adam(model.parameters(), lr=hp["lr"])

for epoch in range(hp["epochs"]):
    model.train()
    for i in range(0, len(X_train), hp["batch"]):
        loss = loss_fn(model(X_train[i : i + hp["batch"]]), y_train[i : i + hp["batch"]])
        optim.zero_grad()
        loss.backward()
        optim.step()
    print("epoch", epoch, "train loss", loss.item())

    model.eval()
    with torch.no_grad():
        val_logits = model(X_val)
        val_acc = (val_logits.argmax(1) == y_val).float().mean().item()
    print("epoch", epoch, "val acc", val_acc)

with torch.no_grad():
    print(f"final loss {loss_fn(model(X_val[:8]), y_val[:8]).item():.8g}")
