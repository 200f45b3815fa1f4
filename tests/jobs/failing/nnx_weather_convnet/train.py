import os

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from settings import Settings

S = Settings(lat=4, lon=8, channels=8, blocks=2) if os.environ.get("TINY") == "1" else Settings()


class Emulator(nnx.Module):
    def __init__(self, rngs: nnx.Rngs):
        self.lift = nnx.Conv(S.variables, S.channels, (1, 1), rngs=rngs)
        self.convs = nnx.List(
            [nnx.Conv(S.channels, S.channels, (3, 3), rngs=rngs) for _ in range(S.blocks)]
        )
        self.project = nnx.Conv(S.channels, S.variables, (1, 1), rngs=rngs)

    def __call__(self, fields):
        h = self.lift(fields)
        for conv in self.convs:
            h = h + nnx.gelu(conv(h))
        return self.project(h)


def forecast_error(model, today):
    tomorrow = jnp.roll(today, 1, axis=2)
    return optax.l2_loss(model(today), tomorrow).mean()


@nnx.jit
def train_step(model, optimizer, today):
    loss, grads = nnx.value_and_grad(forecast_error)(model, today)
    optimizer.update(model, grads)
    return loss


def reanalysis(seed, n):
    return jax.random.normal(jax.random.key(seed), (n, S.lat, S.lon, S.variables))


model = Emulator(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(S.learning_rate), wrt=nnx.Param)
for step in range(S.steps):
    print("step", step, float(train_step(model, optimizer, reanalysis(step, S.batch_size))))

model.eval()
print(f"final loss {float(forecast_error(model, reanalysis(100, 2))):.8g}")
