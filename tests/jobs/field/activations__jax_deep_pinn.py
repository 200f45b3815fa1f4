import jax
import jax.numpy as jnp

keys = jax.random.split(jax.random.key(0), 24)
params = [jax.random.normal(k, (512, 512)) * 0.04 for k in keys]


def loss(params, x):
    h = jnp.tile(x, (1, 256))
    for w in params:
        h = h + jnp.tanh(h @ w)
    return jnp.mean((h.sum(-1) - jnp.sin(x[:, 0])) ** 2)


@jax.jit
def update(params, x):
    return jax.tree.map(lambda p, g: p - 1e-3 * g, params, jax.grad(loss)(params, x))


for step in range(3):
    params = update(params, jax.random.uniform(jax.random.key(step), (32768, 2)))
    jax.block_until_ready(params)
    print("step", step)
