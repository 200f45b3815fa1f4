"""Decode sampled latents to images for the FID run."""

import os

import torch
from diffusers import AutoencoderKL

TINY = os.environ.get("TINY") == "1"
device, latent, c = ("cpu", 2, 8) if TINY else ("cuda", 64, 128)
PER_PROMPT = int(os.getenv("IMAGES_PER_PROMPT", "16"))
PROMPTS = int(os.getenv("NUM_PROMPTS", "3"))

torch.manual_seed(0)
with torch.device(device):
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[c, 2 * c, 4 * c, 4 * c],
        layers_per_block=2,
        norm_num_groups=c // 4,
        sample_size=8 * latent,
    )
vae.eval()


@torch.no_grad()
def to_images(latents):
    decoded = vae.decode(latents / vae.config.scaling_factor).sample
    return (decoded / 2 + 0.5).clamp(0, 1)


brightness = []
for prompt in range(PROMPTS):
    images = to_images(torch.randn(PER_PROMPT, 4, latent, latent, device=device))
    brightness.append(images.mean().item())
    print("prompt", prompt, "->", tuple(images.shape))

print(f"final loss {sum(brightness) / len(brightness):.8g}")
