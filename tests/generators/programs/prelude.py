"""The names that a program's source may use. It builds its graph with stock's Python."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import list_ops as lists
from tensorflow.python.ops.linalg.sparse import sparse


def normal(shape, scale, seed):
    return np.asarray(np.random.default_rng(seed).normal(0, scale, shape), np.float32)


def positive(shape, scale, seed):
    return np.asarray(np.random.default_rng(seed).uniform(0.5, 2, shape) * scale, np.float32)


def variable(value):
    return tf.compat.v1.Variable(value)


def function(body):
    return tf.function(body, autograph=False)


def with_rank(x, rank):
    """Tells stock's Python what it could not infer. The graph does not change."""
    x.set_shape([None] * rank)
    return x


def repeat(count, body, state, keeps_shapes=True):
    shapes = [value.shape if keeps_shapes else tf.TensorShape([None] * value.shape.rank) for value in state]

    def step(i, *values):
        results, graph = body(i, *values), tf.compat.v1.get_default_graph()
        if graph.building_function:  # A tensor from outside has a shape of its own in here.
            results = [graph.capture(result) for result in results]
        for result, shape in zip(results, shapes, strict=True):
            result.set_shape(shape)
        return [i + 1, *results]

    return tf.while_loop(lambda i, *_: i < count, step, [0, *state], [tf.TensorShape([]), *shapes])[1:]


def scan(cell, sequence, state, backwards):
    """Runs a cell as Keras does. Gives its first result at every step, and then the last state."""
    steps, shape = tf.shape(sequence)[0], tf.shape(state[0])
    inputs = lists.tensor_list_from_tensor(sequence, tf.shape(sequence)[1:])

    def step(i, outputs, *state):
        at = steps - 1 - i if backwards else i
        now = lists.tensor_list_get_item(inputs, at, tf.float32)
        now.set_shape(sequence.shape[1:])
        state = cell(i, now, *state)
        return [lists.tensor_list_set_item(outputs, at, state[0]), *state]

    outputs, *state = repeat(steps, step, [lists.tensor_list_reserve(shape, steps, tf.float32), *state])
    return with_rank(lists.tensor_list_stack(outputs, tf.float32), 3), *state


def dilate_by_batches(x, kernel, rate, padding):
    count = len(kernel.shape) - 2
    return tf.nn.with_space_to_batch(
        x,
        [rate] * count,
        padding,
        lambda batches, _, padding: tf.nn.convolution(batches, kernel, padding=padding),
        filter_shape=list(kernel.shape),
    )


def by_sparse_matrix(rows, kernel):
    """Multiplies by the transpose of two thirds of the kernel's entries."""
    indices = np.argwhere(np.arange(np.prod(kernel.shape)).reshape(kernel.shape) % 3 < 2)
    matrix = sparse.dense_to_csr_sparse_matrix(kernel, indices)
    return sparse.sparse_matrix_mat_mul(matrix, rows, transpose_b=True, transpose_output=True)
