import keras
import tensorflow as tf

users = keras.Sequential([keras.layers.Embedding(50000, 32), keras.layers.Dense(32)])
items = tf.Variable(tf.random.normal((20000, 32)))

all_scores = []
for i, ids in enumerate(tf.data.Dataset.range(50000).batch(256)):
    all_scores.append(tf.matmul(users(ids, training=False), items, transpose_b=True))
    print("batch", i)
top = tf.math.top_k(tf.concat(all_scores, 0), 10).indices
