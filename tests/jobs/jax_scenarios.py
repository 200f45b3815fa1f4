"""JAX jobs, one to a function. A line that a test refers to ends with `@name`."""

import atexit
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

MIB = 1 << 20
facts = {}
atexit.register(lambda: print(json.dumps(facts)))


def note_arrays():
    facts["arrays"] = sorted([list(array.shape), array.dtype.name] for array in jax.live_arrays())
    stats = jax.devices()[0].memory_stats()
    facts["used"], facts["limit"] = stats["bytes_in_use"], stats["bytes_limit"]


def arrays():
    held = [
        jax.device_put(np.zeros((1024, 1024), np.float16)),  # @put
        jnp.ones((64, 1024, 1024), jnp.int32),  # @ones
    ]
    jnp.ones((300, 1024)).delete()
    held.append(jax.jit(lambda x: x + 1, donate_argnums=0)(jnp.zeros((4096, 1024))))  # @donate
    note_arrays()
    jnp.zeros((4, 1024, 1024, 256)).block_until_ready()  # @fails


def loss(weights, x):
    for i, weight in enumerate(weights):
        with jax.named_scope(f"block_{i}"):
            x = jnp.tanh(x @ weight)  # @layer
    return x.sum()


@jax.jit
def train_step(weights, x):
    return [weight - gradient for weight, gradient in zip(weights, jax.grad(loss)(weights, x))]


def train(rows):
    weights = [jnp.ones((256, 256)) for _ in range(8)]
    small, large = jnp.ones((8, 256)), jnp.ones((int(rows), 256))
    facts["temporaries"] = (
        train_step.lower(weights, large).compile().memory_analysis().temp_size_in_bytes
    )
    for _ in range(2):
        weights = train_step(weights, small)
    note_arrays()
    jax.block_until_ready(train_step(weights, large))  # @step


def in_threads():
    step = jax.jit(lambda total, x: total + x.sum(0))

    def work(rows):
        total = jnp.zeros(256)
        for _ in range(20):
            total = step(total, jax.device_put(np.zeros((rows, 256), np.float32)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [8, 8, 16, 16]))
    arrays()


def transfer():
    jax.device_put(np.zeros((5000, MIB), np.uint8)).block_until_ready()  # @transfer


def search():
    weights = [jnp.ones((256, 256)) for _ in range(8)]
    facts["caught"] = 0
    for rows in (1 << 20, 1 << 20, 8, 8, 8):
        try:
            jax.block_until_ready(
                train_step(train_step(weights, jnp.ones((rows, 256))), jnp.ones((8, 256)))
            )
        except (RuntimeError, ValueError):
            facts["caught"] += 1
    sys.exit(3)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
