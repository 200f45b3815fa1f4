"""tensorflow_steps.py: measures a training step, eager and as a graph."""

from __future__ import annotations

import keras
import tensorflow as tf
from measuring import cpu_seconds, serve

model = keras.Sequential([keras.layers.Dense(64, "relu") for _ in range(12)])
optimizer = keras.optimizers.Adam()
batch = tf.zeros([32, 64])


def step() -> None:
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(batch))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


graph = tf.function(step)
serve({"eager": lambda: cpu_seconds(step, 2), "graph": lambda: cpu_seconds(graph, 30)})
