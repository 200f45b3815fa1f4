"""Runs a compiled function, then fails in a known scope, and prints TensorFlow's own figures."""

from __future__ import annotations

import json
import os
import sys

os.environ["NO_GCE_CHECK"] = "true"  # or TensorFlow looks for a cloud's metadata server
os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"

import tensorflow as tf

TOO_LARGE = [1024, 1024, 1024, 1024]  # 4 TiB, so the card itself is never filled
WEIGHT = [1024, 1024]


def main() -> None:
    if not tf.config.list_physical_devices("GPU"):
        print(f"TensorFlow {tf.__version__} cannot use this GPU")
        sys.exit(77)
    weight = tf.Variable(tf.ones(WEIGHT))
    step = tf.function(lambda: tf.tanh(weight) / tf.reduce_sum(weight, 0), jit_compile=True)
    results = [step() for _ in range(3)]
    size, value = tf.constant(TOO_LARGE), tf.constant(1.0)
    try:
        with tf.name_scope("net"), tf.name_scope("head"):
            tf.raw_ops.Fill(dims=size, value=value)
    except tf.errors.ResourceExhaustedError:
        figures = {
            "version": tf.__version__,
            "allocated": tf.config.experimental.get_memory_info("GPU:0")["current"],
            "shape": TOO_LARGE,
            "layer": "net/head",
            "step": len(results),
        }
        print(json.dumps(figures))
        raise


main()
