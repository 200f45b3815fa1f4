"""Says what filled the GPU when a job ran out of memory. Importing this records nothing.

In a shell: whyoom run -- python train.py
In a notebook: %load_ext whyoom
"""

from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).absolute().parent / "bin/whyoom"
LIBRARY = Path(__file__).absolute().parent / "lib/libwhyoom.so"


def load_ipython_extension(shell: Any) -> None:
    from .notebook import enter

    enter(shell, LIBRARY)
