import os
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from diffusers import DDPMScheduler, UNet2DModel

TINY = os.environ.get("TINY") == "1"
RES, CH = (8, 8) if TINY else (128, 128)


@dataclass
class TrainingConfig:
    image_size = RES
    train_batch_size = 32
    gradient_accumulation_steps = 1
    learning_rate = 1e-4
    num_images = 96
    seed = 0


config = TrainingConfig()
torch.manual_seed(config.seed)
accelerator = Accelerator(cpu=TINY, gradient_accumulation_steps=config.gradient_accumulation_steps)
with torch.device(accelerator.device):
    unet = UNet2DModel(
        sample_size=config.image_size,
        block_out_channels=(CH, 2 * CH, 4 * CH),
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        norm_num_groups=4,
    )
scheduler = DDPMScheduler(num_train_timesteps=1000)
images = torch.rand(config.num_images, 3, config.image_size, config.image_size) * 2 - 1
fixed_noise = torch.randn_like(images[:2]).to(accelerator.device)
loader = torch.utils.data.DataLoader(images, batch_size=config.train_batch_size)
optimizer = torch.optim.AdamW(unet.parameters(), lr=config.learning_rate)
unet, optimizer, loader = accelerator.prepare(unet, optimizer, loader)

for clean in loader:
    noise = torch.randn_like(clean)
    timesteps = torch.randint(0, 1000, (clean.shape[0],), device=clean.device)
    noisy = scheduler.add_noise(clean, noise, timesteps)
    with accelerator.accumulate(unet):
        loss = F.mse_loss(unet(noisy, timesteps).sample, noise)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()

unet.eval()
with torch.no_grad():
    t = torch.tensor([100, 700], device=accelerator.device)
    noisy = scheduler.add_noise(images[:2].to(accelerator.device), fixed_noise, t)
    print(f"final loss {F.mse_loss(unet(noisy, t).sample, fixed_noise).item():.8g}")
