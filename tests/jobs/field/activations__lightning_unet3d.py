import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def block(a, b):
    return nn.Sequential(
        nn.Conv3d(a, b, 3, padding=1),
        nn.GroupNorm(4, b),
        nn.ReLU(),
        nn.Conv3d(b, b, 3, padding=1),
        nn.GroupNorm(4, b),
        nn.ReLU(),
    )


class UNet(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.enc1, self.enc2, self.mid = block(1, 24), block(24, 48), block(48, 96)
        self.dec2, self.dec1, self.out = block(144, 48), block(72, 24), nn.Conv3d(24, 1, 1)
        self.pool, self.up = nn.MaxPool3d(2), nn.Upsample(scale_factor=2)

    def training_step(self, batch, _):
        ct, mask = batch
        a = self.enc1(ct)
        b = self.enc2(self.pool(a))
        h = self.dec2(torch.cat([self.up(self.mid(self.pool(b))), b], 1))
        h = self.dec1(torch.cat([self.up(h), a], 1))
        return nn.functional.binary_cross_entropy_with_logits(self.out(h), mask)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


scans = TensorDataset(torch.randn(3, 1, 128, 128, 128), torch.zeros(3, 1, 128, 128, 128))
L.Trainer(accelerator="gpu", max_epochs=1, logger=False, enable_checkpointing=False).fit(
    UNet(), DataLoader(scans)
)
