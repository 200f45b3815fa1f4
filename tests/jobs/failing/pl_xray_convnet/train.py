import os
from argparse import ArgumentParser

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

TINY = os.environ.get("TINY") == "1"
ACCELERATOR, SIZE, BASE = ("cpu", 16, 2) if TINY else ("gpu", 512, 32)


class ChestNet(L.LightningModule):
    def __init__(self, lr, findings=14):
        super().__init__()
        self.save_hyperparameters()
        layers, cin = [], 1
        for cout in (BASE, 2 * BASE, 4 * BASE, 8 * BASE):
            for c in (cin, cout):
                layers += [nn.Conv2d(c, cout, 3, padding=1), nn.BatchNorm2d(cout), nn.ReLU(True)]
            layers.append(nn.MaxPool2d(2))
            cin = cout
        self.features = nn.Sequential(*layers)
        self.fc = nn.Linear(cin, findings)

    def loss(self, images, labels):
        logits = self.fc(self.features(images.float() / 255).mean((2, 3)))
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)

    def training_step(self, batch, batch_idx):
        loss = self.loss(*batch)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--lr", type=float, default=1e-3)
    args = parser.parse_args()

    L.seed_everything(2)
    data = TensorDataset(
        torch.randint(256, (96, 1, SIZE, SIZE), dtype=torch.uint8),
        torch.randint(2, (96, 14)).float(),
    )
    model = ChestNet(args.lr)
    trainer = L.Trainer(
        accelerator=ACCELERATOR,
        devices=1,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataLoader(data, batch_size=args.batch_size, shuffle=True))

    model.eval()
    with torch.no_grad():
        print(f"final loss {model.loss(*(t.to(model.device) for t in data[:2])).item():.8g}")
