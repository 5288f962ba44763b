"""Trains the model of `make demo` with stock TensorFlow, on digits that a program draws.

Run it from the project's root: .venv/bin/python tools/train_digits.py examples/digits/model
"""

import sys
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/digits"))
from drawing import SIDE, examples


def main(folder: str) -> None:
    keras.utils.set_random_seed(0)
    layers: list[Any] = [keras.Input((SIDE, SIDE, 1)), keras.layers.Rescaling(1 / 255)]
    for filters in 8, 16:
        layers += [
            keras.layers.Conv2D(filters, 3, padding="same", activation="relu"),
            keras.layers.MaxPool2D(),
        ]
    model = keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(
        *examples(8000, seed=1), batch_size=64, epochs=6, validation_data=examples(1000, seed=2), verbose=2
    )
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda image: {"scores": model(image)},
        [tf.TensorSpec([None, SIDE, SIDE, 1], name="image")],
    )
    archive.write_out(folder, verbose=False)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
