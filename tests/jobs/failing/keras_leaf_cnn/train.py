import os

os.environ["NO_GCE_CHECK"] = "true"
import keras
import numpy as np
from keras import layers

TINY = os.environ.get("TINY") == "1"
img, f = (16, 4) if TINY else (224, 64)

keras.utils.set_random_seed(0)
x_train = np.random.randint(0, 256, (384, 56, 56, 3), dtype="uint8")
y_train = np.random.randint(0, 38, 384)

model = keras.Sequential(
    [
        keras.Input((56, 56, 3)),
        layers.Resizing(img, img),
        layers.Rescaling(1 / 255),
        layers.Conv2D(f, 3, padding="same", activation="relu"),
        layers.Conv2D(f, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(2 * f, 3, padding="same", activation="relu"),
        layers.Conv2D(2 * f, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(4 * f, 3, padding="same", activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(38, activation="softmax"),
    ]
)
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")
model.fit(x_train, y_train, batch_size=128, epochs=1, verbose=2)

print("final loss %.8g" % model.evaluate(x_train[:8], y_train[:8], verbose=0))
