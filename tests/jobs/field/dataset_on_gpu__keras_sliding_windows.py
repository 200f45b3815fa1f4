import keras
import numpy as np
from keras import layers

series = np.zeros((60000, 16), "float32")
X = np.lib.stride_tricks.sliding_window_view(series[:-1], 168, axis=0).transpose(0, 2, 1).copy()
y = series[168:, 0]
model = keras.Sequential(
    [
        keras.Input((168, 16)),
        layers.Conv1D(32, 5, activation="relu"),
        layers.GlobalAveragePooling1D(),
        layers.Dense(1),
    ]
)
model.compile("adam", "mse")
import tensorflow as tf  # noqa: E402

data = tf.data.Dataset.from_tensor_slices((tf.convert_to_tensor(X) / 100.0, y)).batch(64)
model.fit(data, steps_per_epoch=5, verbose=2)
