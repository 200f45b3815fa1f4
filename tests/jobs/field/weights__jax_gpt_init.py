import jax
import jax.numpy as jnp

D = 2048


def init_block(key):
    shapes = {"qkv": (D, 3 * D), "out": (D, D), "up": (D, 4 * D), "down": (4 * D, D)}
    return {
        name: 0.02 * jax.random.normal(k, s)
        for k, (name, s) in zip(jax.random.split(key, 4), shapes.items())
    }


params = {
    "embed": 0.02 * jax.random.normal(jax.random.key(0), (8192, D)),
    "blocks": [jax.block_until_ready(init_block(jax.random.key(i))) for i in range(16)],
}
jax.block_until_ready(params)
x = params["embed"][jnp.arange(16)]
for block in params["blocks"]:
    x = x + jax.nn.gelu(x @ block["up"]) @ block["down"]
print(x.shape)
