import keras
import numpy as np

cells = np.random.rand(64, 2048).astype("float32")
model = keras.Sequential(
    [keras.Input((2048,))] + [keras.layers.Dense(2048, activation="relu") for _ in range(11)]
)
model.compile(keras.optimizers.AdamW(1e-4), "mse")
model.fit(cells, cells, batch_size=16, verbose=2)
