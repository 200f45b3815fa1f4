import jax
import jax.numpy as jnp

k = jax.random.key(0)
params = [jax.random.normal(k, s) * 0.05 for s in [(64, 512), (512, 512), (512, 64)]]


def loss(params, z0, target):
    def euler(z, _):
        return z + 0.01 * jnp.tanh(jnp.tanh(z @ params[0]) @ params[1]) @ params[2], None

    z, _ = jax.lax.scan(euler, z0, None, length=400)
    return jnp.mean((z - target) ** 2)


@jax.jit
def update(params, z0, target):
    return jax.tree.map(lambda p, g: p - 1e-3 * g, params, jax.grad(loss)(params, z0, target))


for step in range(3):
    params = jax.block_until_ready(update(params, jnp.ones((1024, 64)), jnp.zeros((1024, 64))))
    print("step", step)
