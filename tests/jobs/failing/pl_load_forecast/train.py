import os

import lightning as L
import torch
import yaml
from forecaster import Forecaster, LoadData

TINY = os.environ.get("TINY") == "1"
device, m, d = ("cpu", dict(d_model=16, depth=2), dict(window=12)) if TINY else ("cuda", {}, {})

with open("config.yaml") as stream:
    config = yaml.safe_load(stream)
L.seed_everything(config["seed"])

data = LoadData(**{**config["data"], **d})
with torch.device(device):
    model = Forecaster(**{**config["model"], **m})
trainer = L.Trainer(accelerator=device, devices=1, **config["trainer"])
trainer.fit(model, datamodule=data)

model.eval()
past, future = (t.to(model.device) for t in data.dataset[:4])
with torch.no_grad():
    print(f"final loss {torch.nn.functional.mse_loss(model(past), future).item():.8g}")
