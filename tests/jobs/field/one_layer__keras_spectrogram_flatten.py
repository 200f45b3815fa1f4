import keras
import numpy as np
from keras import layers

model = keras.Sequential(
    [
        keras.Input((128, 216, 1)),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(400, activation="relu"),
        layers.Dropout(0.5),
        layers.Dense(50, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(np.zeros((32, 128, 216, 1), "float32"), np.zeros(32, "int32"), batch_size=8, verbose=2)
