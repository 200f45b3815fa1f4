import keras
import tensorflow as tf

model = keras.Sequential(
    [keras.Input((2048,))] + [keras.layers.Dense(2048, activation="relu") for _ in range(10)]
)
opt = keras.optimizers.Adam(1e-4, amsgrad=True)
for step in range(4):
    ratings = tf.random.uniform((16, 2048))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(ratings, training=True) - ratings))
    opt.apply_gradients(
        zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    )
    print("step", step)
