import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

model = tf.keras.Sequential(
    [
        tf.keras.Input((256, 256, 3)),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.Conv2D(21, 1, activation="softmax"),
    ]
)
frames = np.zeros((1, 256, 256, 3), "float32")
masks = []
for i in range(300):
    masks.append(model(frames, training=False))
    print("step", i)
np.save("masks.npy", tf.argmax(tf.concat(masks, 0), -1))
