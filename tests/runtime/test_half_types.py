"""A program that multiplies in a half type is compiled as its float32 form is."""

import numpy as np
import pytest
import tensorflow as tf

from support.twins import Twins, normal, v1

TOLERANCES = {tf.float16: 4e-3, tf.bfloat16: 3e-2}
each_half = pytest.mark.parametrize("dtype", TOLERANCES, ids=lambda dtype: dtype.name)


def weight(x, *shape):
    return tf.cast(tf.Variable(normal(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5)), x.dtype)


def transformer(x):
    heads = [tf.einsum("btc,chd->bhtd", x, weight(x, 64, 4, 16) / 4) for _ in range(3)]
    mixed = tf.nn.softmax(tf.matmul(heads[0], heads[1], transpose_b=True) * 0.25) @ heads[2]
    x += tf.einsum("bhtd,hdc->btc", mixed, weight(x, 4, 16, 64))
    return tf.nn.gelu(x @ weight(x, 64, 320) + weight(x, 320))


def convolutions(x):
    x = tf.pad(tf.reshape(x, [-1, 4, 4, 64]), [[0, 0], [1, 1], [1, 1], [0, 0]])
    x = tf.nn.relu(tf.nn.conv2d(x, weight(x, 3, 3, 64, 64), 1, "VALID"))
    x = tf.concat([tf.nn.silu(x), tf.nn.conv2d(x, weight(x, 1, 1, 64, 8), 1, "SAME")], -1)
    return tf.nn.max_pool2d(x, 2, 2, "VALID")


def recurrence(x):
    kernel, recurrent = weight(x, 64, 256), weight(x, 128, 256)

    def step(state, item):
        gate, value = tf.split(item @ kernel + state @ recurrent, 2, -1)
        return tf.sigmoid(gate) * tf.tanh(value)

    return tf.scan(step, tf.transpose(x, [1, 0, 2]), tf.zeros([tf.shape(x)[0], 128], x.dtype))


@each_half
@pytest.mark.parametrize("layers", [transformer, convolutions, recurrence])
def test_the_plan_is_that_of_float32(layers, dtype):
    x = v1.placeholder(tf.float32, [None, 16, 64])
    wide, narrow = layers(x), tf.cast(layers(tf.cast(x, dtype)), tf.float32)
    twins, feeds = Twins(), {x: normal(3, 16, 64)}
    twins.run(narrow, feeds, TOLERANCES[dtype])
    assert twins.outline(narrow, feeds) == twins.outline(wide, feeds)


@each_half
def test_what_is_still_rounded(dtype):
    x = v1.placeholder(tf.float32, [1, 2])
    just_below_one = tf.cast(x, dtype) @ tf.ones([2, 1], dtype)
    round_trip = tf.cast(tf.cast(x / 3, dtype), tf.float32)
    jumps = [
        just_below_one < 1,
        tf.cast(just_below_one, tf.int32),
        tf.cast(tf.floor(just_below_one), tf.float32),
    ]
    results = Twins().run([*jumps, round_trip], {x: [[1, -(2.0**-13)]]}, tolerance=0)
    assert [result.item() for result in results[:3]] == [False, 1, 1]


@each_half
def test_a_program_without_products_rounds_after_each_op(dtype):
    x = v1.placeholder(tf.float32, [1])
    y = tf.cast(tf.cast(x, dtype) + 4096 - 4096, tf.float32)
    assert Twins().run(y, {x: [1]}) == 0


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.int8], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_packed_variable_keeps_its_value(dtype, is_transposed):
    variable = tf.Variable(tf.cast(np.round(normal(576, 520) * 20), dtype))
    x = v1.placeholder(tf.int8, [2, 520 if is_transposed else 576])
    rows = v1.placeholder(tf.int32, [None])
    product = tf.matmul(tf.cast(x, tf.float32), tf.cast(variable, tf.float32), transpose_b=is_transposed)
    gathered, whole = tf.gather(variable, rows), variable.read_value()
    twins = Twins()
    twins.run(product, {x: np.round(normal(*x.shape) * 20).astype(np.int8)}, tolerance=0)
    twins.run(gathered, {rows: [575, 0, 300]}, tolerance=0)
    twins.run(whole, tolerance=0)


def test_a_layer_as_keras_quantizes_it():
    x = v1.placeholder(tf.float32, [None, 5, 200])
    kernel = tf.Variable(np.clip(normal(200, 96) * 40, -127, 127).astype(np.int8))
    scale = 127 / (tf.reduce_max(tf.abs(x), -1, keepdims=True) + 1e-7)
    quantized = tf.cast(tf.clip_by_value(tf.round(x * scale), -127, 127), tf.int8)
    sums = tf.matmul(quantized, kernel, output_type=tf.int32)
    y = tf.nn.relu(tf.cast(tf.reshape(sums, [-1, 5, 8, 12]), tf.float32) / scale[..., None])
    twins, feeds = Twins(), {x: normal(3, 5, 200)}
    twins.run([y, sums], feeds, 1e-6)
    assert twins.outline(y, feeds).endswith("contract{div relu}")
