import keras
import numpy as np
from keras import layers

x = inputs = keras.Input((5000, 12))
x = layers.Conv1D(64, 7, padding="same")(x)
for _ in range(8):
    h = layers.Conv1D(64, 7, padding="same", activation="relu")(x)
    x = layers.Add()([x, layers.Conv1D(64, 7, padding="same", activation="relu")(h)])
model = keras.Model(inputs, layers.Dense(5)(layers.GlobalAveragePooling1D()(x)))
model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)
model.fit(
    np.zeros((96, 5000, 12), "float32"), np.zeros((96, 5), "float32"), batch_size=32, verbose=2
)
