# width sweep, teacher-student regression: the widest point
import os

os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false")
import jax
import jax.numpy as jnp
import optax

TINY = os.environ.get("TINY") == "1"
config = dict(width=16 if TINY else 4096, depth=8, d_in=64, batch=128, steps=8, lr=1e-3)


def init(key):
    sizes = [config["d_in"]] + [config["width"]] * (config["depth"] + 1) + [1]
    keys = jax.random.split(key, len(sizes) - 1)
    return [jax.random.normal(k, (m, n)) / m**0.5 for k, m, n in zip(keys, sizes, sizes[1:])]


def mse(params, x, y):
    for w in params[:-1]:
        x = jnp.tanh(x @ w)
    return jnp.mean((x @ params[-1] - y) ** 2)


def sample(seed, n):
    x = jax.random.normal(jax.random.PRNGKey(seed), (n, config["d_in"]))
    return x, jnp.sin(x[:, :1]) + x[:, 1:2]


tx = optax.adam(config["lr"])


@jax.jit
def update(params, opt_state, x, y):
    loss, grads = jax.value_and_grad(mse)(params, x, y)
    updates, opt_state = tx.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


params = init(jax.random.PRNGKey(0))
opt_state = tx.init(params)
for i in range(config["steps"]):
    params, opt_state, loss = update(params, opt_state, *sample(i + 1, config["batch"]))
    print(f"{i:3d} {float(loss):.5f}")

print(f"final loss {float(mse(params, *sample(999, 16))):.8g}")
