"""Exports each model below from JAX to FOLDER/NAME, and JAX's own answers to FOLDER/NAME.pickle.

It is a program, since Keras picks its backend once for a process.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf
from keras import layers

rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


# JAX would compile a generator for each shape.
keras.initializers.VarianceScaling.__call__ = lambda _, shape, dtype=None: (
    normal(*shape) / np.prod(shape[:-1]) ** 0.5
)
keras.initializers.Orthogonal.__call__ = keras.initializers.RandomUniform.__call__ = (
    keras.initializers.VarianceScaling.__call__
)


def export_keras(model, folder, inputs):
    # With their initial values, norms would hide a statistic that is mixed up with another.
    for variable in model.variables:
        if variable.name in ("gamma", "beta", "moving_mean", "moving_variance", "bias"):
            variable.assign(variable.numpy() + 0.1 * abs(normal(*variable.shape)))
    spec = keras.InputSpec(shape=model.inputs[0].shape, dtype=model.inputs[0].dtype)
    model.export(str(folder), verbose=False, input_signature=[spec])
    return [(x, np.asarray(jax.jit(model)(x))) for x in inputs]


def mobilenet(folder):
    model = keras.applications.MobileNet(
        (32, 32, 3), 0.25, weights=None, classes=7, classifier_activation=None
    )
    return export_keras(model, folder, [normal(batch, 32, 32, 3) for batch in (1, 3)])


def recurrent(folder):
    x = keras.Input((None, 5))
    y = layers.Bidirectional(layers.LSTM(8, return_sequences=True))(layers.Conv1D(6, 3, padding="causal")(x))
    y = layers.Dense(3, "softmax")(layers.GRU(7)(y))
    return export_keras(keras.Model(x, y), folder, [normal(2, 6, 5), normal(1, 1, 5), normal(3, 11, 5)])


def attention(folder):
    x = keras.Input((None,), dtype="int32")
    y = layers.Embedding(50, 16)(x)
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 8)(y, y, use_causal_mask=True))
    y = layers.GlobalAveragePooling1D()(layers.Dense(12, "gelu")(y))
    inputs = [rng.integers(50, size=shape, dtype=np.int32) for shape in ((2, 7), (1, 1), (3, 20))]
    return export_keras(keras.Model(x, y), folder, inputs)


def save(function, folder, **options):
    """Saves function(weights, x), and gives the weights."""
    module = tf.Module()
    module.weights = tf.Variable(normal(3, 4))
    converted = jax2tf.convert(function, polymorphic_shapes=[None, "b, 3"], **options)
    serve = tf.function(lambda x: {"y": converted(module.weights, x)}, autograph=False)
    tf.saved_model.save(module, str(folder), serve.get_concrete_function(tf.TensorSpec([None, 3], name="x")))
    return module.weights.numpy()


def layer(weights, x):
    return jnp.tanh(x @ weights)


def with_gradient(folder):
    weights, x = save(layer, folder), normal(5, 3)
    return x, [np.asarray(part) for part in jax.grad(lambda *both: layer(*both).sum(), (0, 1))(weights, x)]


def without_gradient(folder):
    weights = save(layer, folder, with_gradient=False)
    return [(x, np.asarray(layer(weights, x))) for x in (normal(1, 3), normal(4, 3))]


def callback(folder):
    """XLA cannot compile the function that it calls back, which uses strings."""

    def digits(x):
        return tf.cast(tf.strings.length(tf.strings.as_string(tf.cast(x, tf.int32))), tf.float32)

    def function(weights, x):
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return (
            jax2tf.call_tf(digits, call_tf_graph=True, ordered=True, output_shape_dtype=shape)(100 * x)
            @ weights
        )

    weights, x = save(function, folder, with_gradient=False), normal(2, 3)
    return [(x, digits(100 * x).numpy() @ weights)]


if __name__ == "__main__":
    for export in mobilenet, recurrent, attention, with_gradient, without_gradient, callback:
        path = Path(sys.argv[1], export.__name__)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(export(path)))
