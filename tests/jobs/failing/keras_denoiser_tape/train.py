import os

os.environ["NO_GCE_CHECK"] = "true"
import keras
import tensorflow as tf

TINY = os.environ.get("TINY") == "1"
PATCH, FILTERS = (8, 4) if TINY else (128, 64)
BATCH = 16
STEPS = 6
N_TEST = 512
SIGMA = 0.1

keras.utils.set_random_seed(9)


def make_pairs(n):
    clean = tf.random.uniform((n, PATCH, PATCH, 1))
    return clean + SIGMA * tf.random.normal(clean.shape), clean


inp = keras.Input((PATCH, PATCH, 1))
h = inp
for _ in range(3):
    h = keras.layers.Conv2D(FILTERS, 3, padding="same", use_bias=False)(h)
    h = keras.layers.ReLU()(keras.layers.BatchNormalization()(h))
dncnn = keras.Model(inp, inp - keras.layers.Conv2D(1, 3, padding="same")(h))
optimizer = keras.optimizers.Adam(1e-3)
mse = keras.losses.MeanSquaredError()


@tf.function
def train_step(noisy, clean):
    with tf.GradientTape() as tape:
        loss = mse(clean, dncnn(noisy, training=True))
    grads = tape.gradient(loss, dncnn.trainable_variables)
    optimizer.apply_gradients(zip(grads, dncnn.trainable_variables))
    return loss


test_noisy, test_clean = make_pairs(N_TEST)
for step in range(STEPS):
    print("step", step, float(train_step(*make_pairs(BATCH))))

restored = dncnn(test_noisy, training=False)
print("PSNR", float(tf.reduce_mean(tf.image.psnr(restored, test_clean, max_val=1.0))))
print(f"final loss {float(mse(test_clean[:4], dncnn(test_noisy[:4], training=False))):.8g}")
