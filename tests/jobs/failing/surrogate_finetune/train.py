import os
import tempfile

import pretrained
import torch
import torch.nn.functional as F

TINY = os.environ.get("TINY") == "1"
DEVICE, WIDTH = ("cpu", 32) if TINY else ("cuda", 4096)


def main():
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "last.pt")
        pretrained.write_checkpoint(path, WIDTH, DEVICE)
        checkpoint = torch.load(path, map_location=DEVICE)

    model = pretrained.build(WIDTH, DEVICE)
    model.load_state_dict(checkpoint["ema"])
    print("fine-tuning from epoch", checkpoint["epoch"])

    x = torch.randn(640, 32, device=DEVICE)
    y = x[:, :4].sum(1, keepdim=True).sin()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    for xb, yb in zip(x.split(64), y.split(64)):
        loss = F.smooth_l1_loss(model(xb), yb)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    model.eval()
    with torch.no_grad():
        print(f"final loss {F.smooth_l1_loss(model(x[:16]), y[:16]).item():.8g}")


if __name__ == "__main__":
    main()
