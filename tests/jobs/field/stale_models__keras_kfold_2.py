import keras
import numpy as np
from keras import layers

X, y = np.zeros((64, 5000), "float32"), np.zeros(64, "float32")
histories = []
for fold in range(10):
    model = keras.Sequential(
        [
            keras.Input((5000,)),
            layers.Dense(1024, activation="relu"),
            layers.Dense(1024, activation="relu"),
            layers.Dense(1024, activation="relu"),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile("adam", "binary_crossentropy", jit_compile=False)
    histories.append(model.fit(X, y, batch_size=32, verbose=0))
    print("fold", fold)
