import lightning as L
import timm
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class BirdClassifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.backbone = timm.create_model("resnet34", num_classes=0, in_chans=1)
        self.head = torch.nn.Linear(512, 264)

    def on_train_epoch_start(self):
        self.backbone.requires_grad_(self.current_epoch >= 1)
        print("epoch", self.current_epoch)

    def training_step(self, batch, _):
        return F.cross_entropy(self.head(self.backbone(batch[0])), batch[1])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-4)


mels = TensorDataset(torch.randn(384, 1, 128, 512), torch.randint(264, (384,)))
L.Trainer(
    max_epochs=3,
    accelerator="gpu",
    devices=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(BirdClassifier(), DataLoader(mels, batch_size=96))
