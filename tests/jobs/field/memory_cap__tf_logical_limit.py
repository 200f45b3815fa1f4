import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

gpu = tf.config.list_physical_devices("GPU")[0]
tf.config.set_logical_device_configuration(
    gpu, [tf.config.LogicalDeviceConfiguration(memory_limit=160)]
)
convs = [layers.Conv2D(32, 3, padding="same", activation="relu") for _ in range(6)]
model = tf.keras.Sequential(
    [tf.keras.Input((128, 128, 3)), *convs, layers.GlobalAveragePooling2D(), layers.Dense(4)]
)
model.compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(np.zeros((64, 128, 128, 3), "float32"), np.zeros(64, "int32"), batch_size=16, verbose=2)
