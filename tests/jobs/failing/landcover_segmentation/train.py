import os

import torch
from model import SmallFCN

TINY = os.getenv("TINY") == "1"
DEVICE, TILE, WIDTH = ("cpu", 16, 4) if TINY else ("cuda", 512, 32)
BANDS = 4
CLASSES = 33
BATCH_SIZE = 8
BATCHES_PER_EPOCH = 30


def get_tiles(n):
    return (
        torch.randn(n, BANDS, TILE, TILE, device=DEVICE),
        torch.randint(CLASSES, (n, TILE, TILE), device=DEVICE),
    )


def train_one_epoch(model, criterion, optimizer):
    model.train()
    all_outputs, all_masks = [], []
    for _ in range(BATCHES_PER_EPOCH):
        images, masks = get_tiles(BATCH_SIZE)
        optimizer.zero_grad()
        outputs = model(images)
        loss = criterion(outputs, masks)
        loss.backward()
        optimizer.step()
        all_outputs.append(outputs.detach())
        all_masks.append(masks)
    predictions = torch.cat(all_outputs).argmax(dim=1)
    return (predictions == torch.cat(all_masks)).float().mean().item()


if __name__ == "__main__":
    torch.manual_seed(1)
    holdout, holdout_masks = get_tiles(2)
    model = SmallFCN(BANDS, CLASSES, WIDTH).to(DEVICE)
    criterion = torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    print("pixel accuracy", train_one_epoch(model, criterion, optimizer))
    model.eval()
    with torch.no_grad():
        print(f"final loss {criterion(model(holdout), holdout_masks).item():.8g}")
