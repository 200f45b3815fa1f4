import numpy as np
import tensorflow as tf

spectrograms = np.zeros((36000, 128, 128, 1), np.float32)
words = np.random.randint(0, 12, 36000)
ds = tf.data.Dataset.from_tensor_slices((tf.convert_to_tensor(spectrograms) / 80.0, words)).batch(
    32
)
model = tf.keras.Sequential(
    [
        tf.keras.Input((128, 128, 1)),
        tf.keras.layers.Conv2D(16, 3, activation="relu"),
        tf.keras.layers.GlobalAveragePooling2D(),
        tf.keras.layers.Dense(12, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(ds, steps_per_epoch=3, verbose=2)
