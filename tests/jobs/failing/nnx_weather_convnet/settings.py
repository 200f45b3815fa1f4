import dataclasses
import os


@dataclasses.dataclass(frozen=True)
class Settings:
    lat: int = 128
    lon: int = 256
    variables: int = 4
    channels: int = 128
    blocks: int = 6
    batch_size: int = int(os.environ.get("WX_BATCH_SIZE", 64))
    learning_rate: float = float(os.environ.get("WX_LR", 1e-3))
    steps: int = 4
