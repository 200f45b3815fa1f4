import keras
import numpy as np

x, y = np.random.rand(80, 4000).astype("float32"), np.random.randint(0, 2, 80)


def build():
    hidden = [keras.layers.Dense(2048, activation="relu") for _ in range(6)]
    model = keras.Sequential(
        [keras.Input((4000,)), *hidden, keras.layers.Dense(1, activation="sigmoid")]
    )
    model.compile("adam", "binary_crossentropy")
    return model


histories = []
for fold in range(10):
    keep = np.arange(80) % 10 != fold
    histories.append(build().fit(x[keep], y[keep], batch_size=36, verbose=0))
    print("step: fold", fold)
print(np.mean([h.history["loss"][-1] for h in histories]))
