import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader


class AE(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.enc = nn.Sequential(
            nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 4, 2, 1), nn.ReLU()
        )
        self.dec = nn.Sequential(
            nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(32, 3, 4, 2, 1)
        )
        self.drift = 0

    def training_step(self, x, i):
        z = self.enc(x)
        recon = self.dec(z)
        self.drift += (self.enc(recon) - z).pow(2).mean()  # only reported, not trained on
        print("step", i)
        return nn.functional.mse_loss(recon, x)

    def on_train_epoch_end(self):
        print("latent drift", self.drift / self.trainer.num_training_batches)
        self.drift = 0

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


faces = DataLoader([torch.rand(3, 128, 128)] * 3200, batch_size=64)
L.Trainer(
    accelerator="gpu",
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(AE(), faces)
