import os

os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false")
import flax.linen as nn
import jax
import optax
from absl import app, flags
from flax.training import train_state

TINY = os.environ.get("TINY") == "1"
DIM, DEPTH, SEQ = (16, 2, 12) if TINY else (256, 2, 1536)
VOCAB = 388

FLAGS = flags.FLAGS
flags.DEFINE_integer("batch_size", 8, "Sequences per step.")
flags.DEFINE_integer("steps", 4, "Training steps.")
flags.DEFINE_float("lr", 1e-3, "Learning rate.")


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        x = x + nn.MultiHeadDotProductAttention(num_heads=8)(nn.LayerNorm()(x), mask=mask)
        return x + nn.Dense(DIM)(nn.gelu(nn.Dense(4 * DIM)(nn.LayerNorm()(x))))


class MusicLM(nn.Module):
    @nn.compact
    def __call__(self, events):
        x, mask = nn.Embed(VOCAB, DIM)(events), nn.make_causal_mask(events[:1])
        for _ in range(DEPTH):
            x = Block()(x, mask)
        return nn.Dense(VOCAB)(nn.LayerNorm()(x))


def loss_fn(params, events):
    logits = MusicLM().apply({"params": params}, events[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, events[:, 1:]).mean()


@jax.jit
def train_step(state, events):
    loss, grads = jax.value_and_grad(loss_fn)(state.params, events)
    return state.apply_gradients(grads=grads), loss


def main(_):
    key = jax.random.key(0)
    fixed = jax.random.randint(key, (2, SEQ + 1), 0, VOCAB)
    params = jax.jit(MusicLM().init)(key, fixed[:, :8])["params"]
    state = train_state.TrainState.create(apply_fn=None, params=params, tx=optax.adamw(FLAGS.lr))
    for step in range(FLAGS.steps):
        shape = (FLAGS.batch_size, SEQ + 1)
        events = jax.random.randint(jax.random.fold_in(key, step), shape, 0, VOCAB)
        state, loss = train_step(state, events)
        print(step, float(loss))
    print(f"final loss {float(jax.jit(loss_fn)(state.params, fixed)):.8g}")


if __name__ == "__main__":
    app.run(main)
