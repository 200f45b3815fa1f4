import os

import lightning.pytorch as pl
import torch
import torch.nn.functional as F

TINY = os.environ.get("TINY") == "1"
accelerator, n_items, dim, n_batches = ("cpu", 50, 8, 20) if TINY else ("gpu", 100_000, 64, 120)


class NextItem(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.items = torch.nn.Embedding(n_items, dim)
        self.gru = torch.nn.GRU(dim, dim, batch_first=True)
        self.score = torch.nn.Linear(dim, n_items)
        self.training_step_outputs = []

    def forward(self, clicks):
        _, h = self.gru(self.items(clicks))
        return self.score(h[-1])

    def training_step(self, sessions, _):
        scores, target = self(sessions[:, :-1]), sessions[:, -1]
        loss = F.cross_entropy(scores, target)
        self.training_step_outputs.append({"loss": loss, "scores": scores, "target": target})
        return loss

    def on_train_epoch_end(self):
        hits = [
            (o["scores"].topk(10).indices == o["target"][:, None]).any(1)
            for o in self.training_step_outputs
        ]
        mean_loss = torch.stack([o["loss"] for o in self.training_step_outputs]).mean()
        print(f"loss {mean_loss.item():.3f} HR@10 {torch.cat(hits).float().mean().item():.3f}")
        self.training_step_outputs.clear()

    def configure_optimizers(self):
        return torch.optim.Adagrad(self.parameters(), lr=0.05)


pl.seed_everything(123)
sessions = torch.randint(n_items, (128 * n_batches, 11))
model = NextItem()
pl.Trainer(
    max_epochs=1,
    accelerator=accelerator,
    devices=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(model, torch.utils.data.DataLoader(sessions, batch_size=128))

model.eval()
few = sessions[:8].to(model.device)
with torch.no_grad():
    print(f"final loss {F.cross_entropy(model(few[:, :-1]), few[:, -1]).item():.8g}")
