"""Readmission risk from discharge notes."""

import json
import os

os.environ["NO_GCE_CHECK"] = "true"
import keras
import numpy as np
import tensorflow as tf

TINY = {"maxlen": 12, "embed_dim": 16, "blocks": 1} if os.environ.get("TINY") == "1" else {}

with open("params.json") as fh:
    P = {**json.load(fh), **TINY}


def encoder_block(x):
    dim = P["embed_dim"]
    a = keras.layers.MultiHeadAttention(P["heads"], dim // P["heads"], dropout=P["dropout"])(x, x)
    x = keras.layers.LayerNormalization()(x + a)
    h = keras.layers.Dense(dim)(keras.layers.Dense(4 * dim, activation="relu")(x))
    return keras.layers.LayerNormalization()(x + keras.layers.Dropout(P["dropout"])(h))


def build_model():
    tokens = keras.Input((P["maxlen"],), dtype="int32")
    x = keras.layers.Embedding(P["vocab"], P["embed_dim"])(tokens)
    for _ in range(P["blocks"]):
        x = encoder_block(x)
    return keras.Model(tokens, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling1D()(x)))


keras.utils.set_random_seed(4)
notes = np.random.randint(P["vocab"], size=(192, P["maxlen"]), dtype="int32")
readmitted = (notes[:, :1] % 2).astype("float32")
train_ds = tf.data.Dataset.from_tensor_slices((notes, readmitted)).batch(P["batch_size"])

model = build_model()
model.compile(
    keras.optimizers.AdamW(P["learning_rate"]),
    keras.losses.BinaryCrossentropy(from_logits=True),
    jit_compile=False,
)
model.fit(train_ds, epochs=1, verbose=2)
print(f"final loss {model.evaluate(notes[:4], readmitted[:4], verbose=0):.8g}")
