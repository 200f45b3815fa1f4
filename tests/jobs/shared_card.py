"""shared_card.py POOL ASKER [PACKAGES]: one framework takes its pool, and then another asks."""

import ctypes
import sys

GIB = 1 << 30
pool, asker = sys.argv[1:3]
sys.path.extend(sys.argv[3:])

if pool == "tensorflow":
    import tensorflow as tf

    held = tf.ones(1024)
else:
    import jax

    held = jax.device_put(jax.numpy.ones(1024))

if asker == "torch":
    import torch

    torch.empty(6 * GIB, dtype=torch.uint8, device="cuda")
elif asker == "library":
    sys.exit(
        ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(6 * GIB))
    )
else:
    ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(20 * GIB))
    sys.exit(1)
