"""A small GAN on 256 x 256 images whose discriminator does too much at full resolution.

It is an ordinary TensorFlow script: nothing in it knows about whyoom. It trains on noise.
"""

from __future__ import annotations

import argparse

import keras
import tensorflow as tf
from keras import layers

LATENT = 128
WIDTH = 128
keras.config.set_image_data_format("channels_first")


class Residual(layers.Layer):
    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.conv1 = layers.Conv2D(WIDTH, 3, padding="same", activation="relu", name="conv1")
        self.conv2 = layers.Conv2D(WIDTH, 3, padding="same", name="conv2")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        hidden = self.conv1(features)
        change = self.conv2(hidden)
        return tf.nn.relu(change + features)


class Generator(keras.Model):
    def __init__(self) -> None:
        super().__init__(name="gen")
        self.project = layers.Dense(WIDTH * 8 * 8, name="project")
        self.up = [
            layers.Conv2DTranspose(WIDTH, 4, 2, "same", activation="relu", name=f"up_{i}")
            for i in range(5)
        ]
        self.to_rgb = layers.Conv2D(3, 1, activation="tanh", name="to_rgb")

    def call(self, latent: tf.Tensor) -> tf.Tensor:
        features = tf.reshape(self.project(latent), (-1, WIDTH, 8, 8))
        for layer in self.up:
            features = layer(features)
        return self.to_rgb(features)


class Discriminator(keras.Model):
    def __init__(self, blocks: int) -> None:
        super().__init__(name="dis")
        self.from_rgb = layers.Conv2D(WIDTH, 1, name="from_rgb")
        self.res = [Residual(f"res_{i}") for i in range(blocks)]
        self.score = layers.Dense(1, name="score")

    def call(self, images: tf.Tensor) -> tf.Tensor:
        features = self.from_rgb(images)
        for block in self.res:
            features = block(features)
        return self.score(tf.reduce_mean(features, (2, 3)))


def train(batch: int, blocks: int, steps: int) -> None:
    gen = Generator()
    dis = Discriminator(blocks)
    gen_optimizer = keras.optimizers.Adam(2e-4)
    dis_optimizer = keras.optimizers.Adam(2e-4)

    def train_step(real: tf.Tensor) -> None:
        with tf.GradientTape(persistent=True) as tape:
            fake = gen(tf.random.normal((batch, LATENT)))
            fake_scores = dis(fake)
            real_scores = dis(real)
            dis_loss = tf.reduce_mean(tf.nn.softplus(fake_scores) + tf.nn.softplus(-real_scores))
            gen_loss = tf.reduce_mean(tf.nn.softplus(-fake_scores))
        dis_gradients = tape.gradient(dis_loss, dis.trainable_weights)
        gen_gradients = tape.gradient(gen_loss, gen.trainable_weights)
        dis_optimizer.apply(dis_gradients, dis.trainable_weights)
        gen_optimizer.apply(gen_gradients, gen.trainable_weights)

    graph = tf.function(train_step)
    for step in range(steps):
        graph(tf.random.uniform((batch, 3, 256, 256)))
        print(f"step {step + 1} of {steps} done")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--blocks", type=int, default=16, help="each keeps 512 MiB at batch 4")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    train(options.batch, options.blocks, options.steps)
