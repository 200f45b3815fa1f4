import jax
import jax.numpy as jnp


def radius_graph_degree(points, radius):
    diff = points[:, None, :] - points[None, :, :]
    return (jnp.linalg.norm(diff, axis=-1) < radius).sum(1)


cells = jax.random.normal(jax.random.key(0), (6000, 50))
print(radius_graph_degree(cells, 3.0).block_until_ready().shape)
