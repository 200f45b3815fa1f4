import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

HORIZON = 24


class LoadData(L.LightningDataModule):
    def __init__(self, window: int, batch_size: int):
        super().__init__()
        self.batch_size = batch_size
        hours = torch.arange(511 + window + HORIZON)
        load = torch.sin(hours * torch.pi / 12) + 0.1 * torch.randn(len(hours))
        windows = load.unfold(0, window + HORIZON, 1)
        self.dataset = TensorDataset(windows[:, :window, None], windows[:, window:])

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.dataset, batch_size=self.batch_size, shuffle=True)


class Forecaster(L.LightningModule):
    def __init__(self, d_model: int, depth: int, lr: float):
        super().__init__()
        self.lr = lr
        self.embed = nn.Linear(1, d_model)
        layer = nn.TransformerEncoderLayer(d_model, 8, 4 * d_model, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.head = nn.Linear(d_model, HORIZON)

    def forward(self, past: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(self.embed(past))[:, -1])

    def training_step(self, batch, batch_idx):
        past, future = batch
        return nn.functional.mse_loss(self(past), future)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=self.lr)
