import jax
import jax.numpy as jnp


@jax.jit
def diffuse(u):
    return u + 0.1 * (
        jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u
    )


u = jnp.zeros((2048, 2048)).at[1024, 1024].set(1.0)
frames = []
for _ in range(400):
    u = diffuse(u)
    frames.append(u)
print(frames[-1].max())
