import keras
import numpy as np

x, y = np.zeros((48, 224, 224, 3), "float32"), np.random.randint(0, 5, 48)
model = keras.applications.MobileNet(weights=None, classes=5)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x, y, batch_size=24, epochs=1, verbose=2)
