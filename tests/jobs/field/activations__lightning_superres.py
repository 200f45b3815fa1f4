"""A 16-block super-resolution network is trained on too many patches per batch."""

import lightning as L
import torch
from torch import nn


class EDSR(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 64, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1)
            )
            for _ in range(16)
        )
        self.tail = nn.Sequential(nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2))

    def training_step(self, batch, batch_idx):
        low, high = batch
        x = self.head(low)
        for block in self.blocks:
            x = x + 0.1 * block(x)
        return nn.functional.l1_loss(self.tail(x), high)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-4)


data = torch.utils.data.TensorDataset(torch.rand(80, 3, 96, 96), torch.rand(80, 3, 192, 192))
trainer = L.Trainer(
    accelerator="gpu",
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(EDSR(), torch.utils.data.DataLoader(data, batch_size=40))
