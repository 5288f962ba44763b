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


def optimize(optimizer, options, schedule, weights, gradients):
    """The weights after each step. The second is spared from weight decay, by its name."""
    if schedule:
        options = {
            **options,
            "learning_rate": getattr(keras.optimizers.schedules, schedule[0])(**schedule[1]),
        }
    optimizer = getattr(keras.optimizers, optimizer)(**options)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    variables, history = [keras.Variable(value, name=name) for name, value in weights.items()], []
    for step in gradients:
        optimizer.apply_gradients(zip(map(tf.constant, step), variables, strict=True))
        history.append(np.concatenate([variable.numpy().ravel() for variable in variables]))
    return np.array(history)


def exchange_checkpoints(ours, theirs):
    """Gives what tf.train.Checkpoint restores from `ours`, and saves the doubles of that as `theirs`."""
    head = {"a.b/c": tf.Variable([0.0, 0.0]), "layers": [tf.Variable(0, dtype=tf.int64)]}
    checkpoint = tf.train.Checkpoint(head=head)
    checkpoint.read(ours).assert_existing_objects_matched().expect_partial()
    variables = head["a.b/c"], head["layers"][0]
    values = [variable.numpy().tolist() for variable in variables]
    for variable in variables:
        variable.assign(2 * variable)
    checkpoint.write(theirs)
    return values


if __name__ == "__main__":
    path = Path(sys.argv[1])
    jobs = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps({key: globals()[name](*rest) for key, (name, *rest) in jobs.items()}))
