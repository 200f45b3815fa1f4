import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (30000, 6))
y = jnp.sin(x[:, 0])


def rbf(a, b):
    return jnp.exp(-0.5 * jnp.sum((a - b) ** 2))


gram = jax.jit(jax.vmap(jax.vmap(rbf, (None, 0)), (0, None)))
K = gram(x, x)
print((K @ y / K.sum(1))[:5])
