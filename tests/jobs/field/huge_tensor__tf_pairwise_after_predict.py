import numpy as np
import tensorflow as tf

encoder = tf.keras.Sequential(
    [
        tf.keras.Input((300,)),
        tf.keras.layers.Dense(256, activation="relu"),
        tf.keras.layers.Dense(128),
    ]
)
gallery = encoder.predict(np.random.rand(6000, 300).astype("float32"), batch_size=8192, verbose=0)
queries = encoder.predict(np.random.rand(1500, 300).astype("float32"), batch_size=8192, verbose=0)
dist = tf.reduce_sum(tf.square(tf.expand_dims(queries, 1) - tf.expand_dims(gallery, 0)), -1)
print(tf.argmin(dist, 1)[:10])
