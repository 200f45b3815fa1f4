"""Runs a compiled function three times, then asks for too much, and prints JAX's own figures."""

from __future__ import annotations

import json
import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp

TOO_LARGE = [1024, 1024, 256, 1024]  # 1 TiB, so the card itself is never filled


def main() -> None:
    device = jax.devices()[0]
    if device.platform != "gpu":
        print(f"JAX {jax.__version__} cannot use this GPU")
        sys.exit(77)
    step = jax.jit(lambda weight: (jnp.tanh(weight), weight * 2))
    weight = jnp.ones((1024, 1024))
    results = jax.block_until_ready([step(weight) for _ in range(3)])
    try:
        jnp.ones(TOO_LARGE).block_until_ready()
    except (RuntimeError, ValueError):
        figures = {
            "version": jax.__version__,
            "arrays": weight.nbytes * (1 + 2 * len(results)),
            "shape": TOO_LARGE,
            "layer": None,
            "step": len(results),
        }
        print(json.dumps(figures))
        raise


main()
