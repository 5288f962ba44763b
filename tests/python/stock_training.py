"""Trains SavedModels with stock TensorFlow, and runs those that pytfc has trained.

Usage: stock_training.py JOBS.pickle. The file is replaced with a result for each job.
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def predict(folder, inputs):
    loaded = tf.saved_model.load(folder)
    results = loaded.signatures["serving_default"](
        **{key: tf.constant(value) for key, value in inputs.items()}
    )
    return {key: value.numpy() for key, value in results.items()}


def train(folder, inputs, optimizer, options, steps):
    loaded = tf.saved_model.load(folder)
    serve, optimizer = loaded.signatures["serving_default"], getattr(keras.optimizers, optimizer)(**options)
    variables, losses = list(serve.trainable_variables), []
    for _ in range(steps):
        with tf.GradientTape() as tape:
            outputs = serve(**{key: tf.constant(value) for key, value in inputs.items()})
            loss = sum(tf.reduce_mean(tf.square(value - 0.5)) for value in outputs.values())
        gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, variables)]
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        losses.append(loss.numpy())
    return len(variables), np.array(losses)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    jobs = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps({key: globals()[name](*rest) for key, (name, *rest) in jobs.items()}))
