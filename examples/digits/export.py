"""Trains a model on digits that a program draws, and exports it. This step needs TensorFlow and Keras.

Usage: export.py model|base FOLDER

`model` is what `make demo` runs. `base` is what fine_tune.py starts from: it has batch norm and dropout,
and so a second signature, "train", in which they behave as in training.
"""

import sys
from typing import Any

import keras
import tensorflow as tf
from drawing import SIDE, examples
from keras import layers


def trained(has_embedding: bool) -> Any:
    keras.utils.set_random_seed(0)
    stack = [keras.Input((SIDE, SIDE, 1)), layers.Rescaling(1 / 255)]
    for filters in 8, 16:
        stack += [layers.Conv2D(filters, 3, padding="same", activation="relu"), layers.MaxPool2D()]
    stack.append(layers.Flatten())
    if has_embedding:
        stack += [layers.Dropout(0.1), layers.Dense(32), layers.BatchNormalization(momentum=0.9)]
        stack.append(layers.ReLU(name="embedding"))
    model = keras.Sequential([*stack, layers.Dense(10, "softmax", name="head" if has_embedding else None)])
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(
        *examples(8000, seed=1), batch_size=64, epochs=6, validation_data=examples(1000, seed=2), verbose=2
    )
    return model


def main(kind: str, folder: str) -> None:
    model, inputs = trained(kind == "base"), [tf.TensorSpec([None, SIDE, SIDE, 1], name="image")]
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", lambda image: {"scores": model(image)}, inputs)
    if kind == "base":
        archive.add_endpoint("train", lambda image: {"scores": model(image, training=True)}, inputs)
    archive.write_out(folder, verbose=False)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("model", "base"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
