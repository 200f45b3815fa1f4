import tensorflow as tf
from tensorflow.keras import layers

stack = [layers.Conv2D(64, 3, padding="same", activation="relu") for _ in range(16)]
model = tf.keras.Sequential(
    [tf.keras.Input((256, 256, 1)), *stack, layers.Conv2D(1, 3, padding="same")]
)
opt = tf.keras.optimizers.Adam(1e-3)
for step in range(3):
    clean = tf.random.uniform((12, 256, 256, 1))
    noisy = clean + tf.random.normal(clean.shape, stddev=0.1)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(noisy, training=True) - clean))
    opt.apply_gradients(
        zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    )
    print("step", step)
