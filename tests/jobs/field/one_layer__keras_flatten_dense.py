"""Flatten feeds 186,624 features into Dense(1024), which dwarfs the rest of the model."""

import os

os.environ["NO_GCE_CHECK"] = "true"

import keras
import numpy as np
from keras import layers

model = keras.Sequential(
    [
        keras.Input((224, 224, 3)),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(1024, activation="relu"),
        layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile("adam", "binary_crossentropy")
model.fit(np.zeros((32, 224, 224, 3), "float32"), np.zeros(32), batch_size=8, verbose=0)
