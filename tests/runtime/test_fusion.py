"""Each fusion happens, and gives what the unfused graph and stock give."""

import math

import numpy as np
import pytest
import tensorflow as tf

from support.twins import Twins, normal, v1

IMAGES, ROWS = (2, 9, 11, 8), (3, 5, 16)


def weights(*shape, offset=0.0):
    return tf.Variable(normal(*shape) * 0.3 + offset)


def conv(x, padding="SAME", **options):
    return tf.nn.conv2d(x, weights(3, 3, 8, 8), 1, padding, **options)


def dense(x):
    return tf.matmul(x, weights(16, 16))


def batch_norm(x):
    return tf.nn.batch_normalization(x, weights(8), weights(8, offset=3), weights(8), weights(8), 1e-3)


def fused_batch_norm(x):
    statistics = weights(8), weights(8, offset=3)
    return v1.nn.fused_batch_norm(x, weights(8), weights(8), *statistics, is_training=False)[0]


def layer_norm(x, spelling):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    inverse = tf.math.rsqrt(variance + 1e-3) * weights(16)
    return {
        "centred": lambda: (x - mean) * inverse + weights(16),
        "shifted": lambda: x * inverse + (weights(16) - mean * inverse),
        "negated": lambda: x * inverse + (-mean * inverse + weights(16)),
        "divided": lambda: (x - mean) / tf.sqrt(variance + 1e-5) * weights(16) + weights(16),
    }[spelling]()


def layer_norm_by_planes(x, scale=1.0, images=1, data_format="NCHW"):
    planes, ones = tf.reshape(x, [images, -1, 16, 1]), tf.ones(15 // images if data_format == "NCHW" else 1)
    normed = v1.nn.fused_batch_norm(planes, ones * scale, ones * 0, data_format=data_format)[0]
    return tf.reshape(normed, x.shape) * weights(16) + weights(16)


def inverted_residual(x):
    wide = tf.nn.relu6(tf.nn.conv2d(x, weights(1, 1, 8, 64), 1, "SAME") + weights(64))
    mixed = tf.nn.relu(tf.nn.depthwise_conv2d(wide, weights(3, 3, 64, 1), [1] * 4, "SAME"))
    return tf.nn.conv2d(mixed, weights(1, 1, 64, 8), 1, "SAME") + x


HEADS = (2, 29, 3, 10)  # Batch, position, head, depth.


def attention(x, mask=(2, 1, 1, 29), axis=-1, shift=None):
    queries, keys, values = (tf.transpose(part, [0, 2, 1, 3]) for part in (x, x[::-1], tf.sin(x)))
    scores = tf.matmul(queries, keys, transpose_b=True) / 3.0 + weights(*mask)
    scores = scores if shift is None else scores + shift
    return tf.transpose(tf.matmul(tf.nn.softmax(scores, axis), values), [0, 2, 1, 3])


def keras_attention(x, mixing="acbe,aecd->abcd"):
    scores = tf.einsum("aecd,abcd->acbe", weights(2, 17, 3, 10), x) * 0.3
    return tf.einsum(mixing, tf.nn.softmax(scores), weights(2, 17, 3, 5))


def after(first, second):
    return lambda x: second(first(x))


def pad(x):
    return tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]])


ACTIVATIONS = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "leaky_relu": lambda x: tf.nn.leaky_relu(x, 0.3),
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "swish": tf.nn.silu,
    "hard_swish": lambda x: x * (tf.nn.relu6(x + 3.0) / 6.0),
    "gelu": tf.nn.gelu,
    "gelu_erf": lambda x: x * 0.5 * (1.0 + tf.math.erf(x / math.sqrt(2))),
    "gelu_spread": lambda x: x * (0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "prelu": lambda x: tf.nn.relu(x) + -weights(1, 1, 8) * tf.nn.relu(-x),
    "prelu_abs": lambda x: tf.nn.relu(x) + weights(8) * (x - abs(x)) * 0.5,
    "prelu_where": lambda x: v1.where(x > 0.0, x, weights(8) * x),
    "prelu_where_negative": lambda x: tf.where(x < 0.0, x * weights(8), x),
}
CONV, MATMUL = ["_TFCConv2D"], ["_TFCMatMul"]

# The input's shape, the computation, and the steps that it should become.
FUSIONS = {
    **{name: (IMAGES, after(conv, activation), CONV) for name, activation in ACTIVATIONS.items()},
    **{
        f"layer_norm_{spelling}": (
            ROWS,
            lambda x, spelling=spelling: layer_norm(x, spelling),
            ["_TFCLayerNorm"],
        )
        for spelling in ("centred", "shifted", "negated", "divided")
    },
    "layer_norm_by_planes": (ROWS, layer_norm_by_planes, ["_TFCLayerNorm"]),
    "lone_gelu": (ROWS, tf.nn.gelu, ["_TFCTail"]),
    "bias_and_norm": (IMAGES, lambda x: tf.nn.relu(batch_norm(tf.nn.bias_add(conv(x), weights(8)))), CONV),
    "fused_batch_norm": (IMAGES, after(conv, fused_batch_norm), CONV),
    "norm_before_relu": (IMAGES, after(batch_norm, tf.nn.relu), ["_TFCTail"]),
    "residual": (IMAGES, lambda x: tf.nn.relu(x + batch_norm(conv(x))), CONV),
    "scalars": (IMAGES, lambda x: (conv(x) - 2.0) / 3.0, CONV),
    "padding": (IMAGES, lambda x: tf.nn.relu(conv(pad(x), "VALID")), CONV),
    "padded_depthwise": (
        IMAGES,
        lambda x: batch_norm(tf.nn.depthwise_conv2d(pad(x), weights(3, 3, 8, 1), [1, 2, 2, 1], "VALID")),
        ["_TFCDepthwiseConv2dNative"],
    ),
    "padded_pool": (
        IMAGES,
        lambda x: tf.nn.max_pool2d(pad(tf.nn.relu(x)), 3, 2, "VALID"),
        ["Relu", "MaxPool"],
    ),
    "transposed": (
        IMAGES,
        lambda x: tf.tanh(tf.nn.conv2d_transpose(x, weights(3, 3, 5, 8), [2, 18, 22, 5], 2) + weights(5)),
        ["_TFCConv2DBackpropInput"],
    ),
    "dilation": (IMAGES, lambda x: tf.nn.atrous_conv2d(x, weights(3, 3, 8, 4), 2, "SAME") + weights(4), CONV),
    "dilation_in_one_axis": (
        ROWS,
        lambda x: tf.nn.relu(v1.nn.convolution(x, weights(2, 16, 4), "SAME", dilation_rate=[3])),
        CONV,
    ),
    "causal": (
        ROWS,
        lambda x: tf.nn.relu(
            tf.nn.conv1d(tf.pad(x, [[0, 0], [2, 0], [0, 0]]), weights(3, 16, 4), 1, "VALID")
        ),
        CONV,
    ),
    "dilated_causal": (
        ROWS,
        lambda x: tf.tanh(
            v1.nn.convolution(
                tf.pad(x, [[0, 0], [4, 0], [0, 0]]), weights(3, 16, 4), "VALID", dilation_rate=[2]
            )
        ),
        CONV,
    ),
    "attention": (HEADS, attention, ["StridedSlice", "Sin", "_TFCAttention"]),
    "causal_attention": (HEADS, lambda x: attention(x, (29, 29)), ["StridedSlice", "Sin", "_TFCAttention"]),
    "shifted_attention": (
        HEADS,
        lambda x: attention(x, shift=1e-9),
        ["StridedSlice", "Sin", "_TFCAttention"],
    ),
    "keras_attention": (HEADS, keras_attention, ["_TFCAttention"]),
    "keys_lying_across": (
        (3, 13, 13),
        lambda x: tf.matmul(tf.nn.softmax(tf.matmul(x, x)), x, transpose_b=True),
        ["_TFCAttention"],
    ),
    "transposed_products": (
        HEADS,
        lambda x: tf.transpose(tf.matmul(tf.transpose(x, [2, 0, 3, 1]), weights(3, 2, 29, 4)), [3, 1, 0, 2]),
        ["Einsum"],
    ),
    "dense": (ROWS, lambda x: tf.nn.relu(dense(x) + weights(16)), MATMUL),
    "bias_through_a_reshape": (ROWS, lambda x: tf.reshape(dense(x), [3, 5, 4, 4]) + weights(4, 4), MATMUL),
    "einsum_into_heads": (
        ROWS,
        lambda x: tf.einsum("abc,cde->abde", x, weights(16, 3, 4)) + weights(3, 4),
        MATMUL,
    ),
    "einsum_from_heads": (
        HEADS,
        lambda x: tf.nn.relu(tf.einsum("abcd,cde->abe", x, weights(3, 10, 9))),
        MATMUL,
    ),
    "einsum_with_a_matrix": (ROWS, lambda x: tf.einsum("abc,cd->abd", x, weights(16, 16)) + x, MATMUL),
    "tensordot": (ROWS, lambda x: tf.nn.gelu(tf.tensordot(x, weights(16, 24), 1) + weights(24)), MATMUL),
    "inverted_residual": ((1, 48, 48, 8), inverted_residual, ["_TFCChain"]),
    "separable": (
        (2, 41, 37, 48),
        lambda x: tf.nn.separable_conv2d(x, weights(3, 3, 48, 1), weights(1, 1, 48, 5), [1] * 4, "SAME"),
        ["_TFCChain"],
    ),
}

# These look like the above, and are not.
LOOKALIKES = {
    "scale_after_relu": (IMAGES, lambda x: tf.nn.relu(conv(x)) * weights(8)),
    "scale_after_residual": (IMAGES, lambda x: (conv(x) + x) * weights(8)),
    "bias_of_another_axis": ((2, 8, 8, 8), lambda x: conv(x) + weights(8, 1)),
    "bias_of_a_reshaped_axis": (ROWS, lambda x: tf.reshape(dense(x), [16, 15]) + weights(16, 1)),
    "bias_that_broadcasts": (ROWS, lambda x: dense(x) + weights(1, 1, 1, 16)),
    "residual_that_broadcasts": (ROWS, lambda x: dense(x) + x[:, :1]),
    "reversed_difference": (ROWS, lambda x: weights(16) - dense(x)),
    "infinite_scale": (ROWS, lambda x: (dense(x) + weights(16)) * np.inf),
    "pool_of_negatives": (IMAGES, lambda x: tf.nn.max_pool2d(pad(x - 5.0), 3, 2, "VALID")),
    "gate_of_another_value": (ROWS, lambda x: x * tf.sigmoid(1.702 * x)),
    "gelu_with_another_constant": (ROWS, lambda x: x * 0.5 * (1.0 + tf.math.erf(x * 0.7))),
    "norm_of_another_axis": (
        (4, 16, 16),
        lambda x: tf.nn.batch_normalization(
            x, *tf.nn.moments(x, [1], keepdims=True), weights(16), weights(16), 1e-3
        ),
    ),
    "data_far_from_zero": (
        ROWS,
        lambda x: tf.nn.relu((x + 1e4) - 1e4) * 3.0 + (tf.round(x * 64.0) + 1e6 - 1e6) * 0.1,
    ),
    "slopes_for_positives": (ROWS, lambda x: tf.where(x > 0.0, weights(16) * x, x)),
    "padded_channels": (
        ROWS,
        lambda x: tf.nn.conv1d(tf.pad(x, [[0, 0], [1, 0], [0, 2]]), weights(3, 18, 4), 1, "VALID"),
    ),
    "attention_along_queries": (HEADS, lambda x: attention(x, axis=2)),
    "attention_with_a_mask_for_rows": (HEADS, lambda x: attention(x, (29, 1))),
    "attention_summed_over_heads": (HEADS, lambda x: keras_attention(x, "acbe,aecd->abd")),
    "attention_that_keeps_positions": (HEADS, lambda x: keras_attention(x, "acbe,aecd->aecd")),
    "attention_with_a_large_shift": (HEADS, lambda x: attention(x, shift=1e9)),
    "planes_with_a_scale": (ROWS, lambda x: layer_norm_by_planes(x, scale=2.0)),
    "planes_of_several_images": (ROWS, lambda x: layer_norm_by_planes(x, images=3)),
    "planes_with_channels_last": (ROWS, lambda x: layer_norm_by_planes(x, data_format="NHWC")),
    **{
        f"einsum_{equation}": (
            (4, 4, 4),
            lambda x, equation=equation: tf.einsum(equation, x, weights(4, 4, 4)),
        )
        for equation in (
            "abc,cde->abed",
            "abc,cde->bade",
            "abc,cbe->ae",
            "abc,bde->acde",
            "abc,cde->abd",
            "abc,acd->abd",
            "abc,def->abcdef",
        )
    },
    "real_transpose": (ROWS, lambda x: tf.transpose(x, [1, 0, 2]) * 1.0),
}


def build(shape, function):
    x = v1.placeholder(tf.float32, shape)
    return x, function(x), {x: normal(*shape)}


def inner_values(x, y):
    """The tensors between the two."""
    found = [x]
    for op in y.graph.get_operations():
        if any(source.ref() in {value.ref() for value in found} for source in op.inputs):
            found.append(op.outputs[0])
    return [value for value in found[1:] if value.dtype == tf.float32 and value is not y]


@pytest.mark.parametrize("name", FUSIONS)
def test_fusion(name):
    shape, function, steps = FUSIONS[name]
    x, y, feeds = build(shape, function)
    inner = inner_values(x, y)
    used_twice = [y + tf.reduce_sum(value) for value in inner]
    changes = tf.group([variable.assign(variable * 1.25) for variable in v1.global_variables()])
    twins = Twins()
    twins.run(y, feeds)
    assert twins.steps(y, feeds) == steps
    for value, twice in zip(inner, used_twice, strict=True):
        _, computed = twins.run([y, value], feeds)
        twins.run(twice, feeds, tolerance=1e-4)
        twins.run(y, {**feeds, value: computed * 0.5})
    for _ in range(4):
        twins.run(changes)
        twins.run(y, feeds, tolerance=1e-4)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_lookalike(name):
    _, y, feeds = build(*LOOKALIKES[name])
    Twins().run(y, feeds)


@pytest.mark.usefixtures("each_style")
def test_fusion_inside_control_flow():
    x, taken = v1.placeholder(tf.float32, IMAGES), v1.placeholder(tf.bool, [])
    kernel, bias = weights(3, 3, 8, 8), weights(8)

    def layer(value):
        return tf.nn.relu(tf.nn.conv2d(value, kernel, 1, "SAME") + bias)

    chosen = tf.cond(taken, lambda: layer(x), lambda: -x)
    looped = tf.while_loop(lambda i, _: i < 2, lambda i, value: (i + 1, layer(value)), (0, chosen))[1]
    twins = Twins()
    for flag in True, False:
        feeds = {x: normal(*IMAGES), taken: flag}
        twins.run(looped, feeds)
        assert twins.steps(looped, feeds).count("_TFCConv2D") == 2 + flag


def test_fusion_survives_ever_changing_shapes():
    x = v1.placeholder(tf.float32, [None, None, None, 8])
    y = tf.nn.silu(batch_norm(conv(pad(x), "VALID")))
    twins = Twins()
    for size in range(2, 14):
        feeds = {x: normal(1 + size % 3, size, 20 - size, 8)}
        twins.run(y, feeds)
        assert twins.steps(y, feeds) == CONV
    twins.refuse(y, {x: normal(1, 4, 4, 8)[:, :0, :0]})


@pytest.mark.parametrize(
    ("shape", "kernel", "layer"),
    [
        ((20, 150), (150, 171), tf.matmul),
        ((20, 150), (129, 150), lambda x, kernel: tf.matmul(x, kernel, transpose_b=True)),
        ((2, 5, 150), (150, 3, 64), lambda x, kernel: tf.einsum("abc,cde->abde", x, kernel)),
        ((1, 9, 9, 40), (3, 3, 40, 81), lambda x, kernel: tf.nn.conv2d(x, kernel, 2, "SAME")),
        ((1, 7, 7, 256), (3, 3, 256, 250), lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME")),
    ],
)
@pytest.mark.parametrize("use", ["read", "update", "another plan"])
def test_a_weight_that_is_held_only_packed_comes_back_exactly(shape, kernel, layer, use):
    initial = v1.placeholder_with_default(np.zeros(kernel, np.float32), kernel)
    variable = tf.Variable(initial)
    fill = variable.assign(initial + 0.5, read_value=False)
    _, y, feeds = build(shape, lambda x: layer(x, variable))
    uses = {"read": y, "update": variable.assign_add(initial + 1.0, read_value=False), "another plan": -y}
    value, twins = variable.read_value(), Twins()
    twins.run(fill, {initial: normal(*kernel)})
    for _ in range(2):
        twins.run(y, feeds, tolerance=1e-4)
    twins.run(uses[use], feeds, tolerance=1e-4)
    twins.run(value, tolerance=0)
    twins.run(y, feeds, tolerance=1e-4)


def recurrence(x, steps=6, reuses_input=False, fails=False):
    items = tf.TensorArray(tf.float32, 6, clear_after_read=False).unstack(x)
    kernel, bias, recurrent = weights(16, 64), weights(64), weights(64, 64)

    def step(i, state):
        item = items.read(i + 99 * fails)
        state = tf.tanh(tf.matmul(item, kernel) + bias + tf.matmul(state, recurrent) * 0.2)
        return i + 1, state + tf.reduce_sum(item) if reuses_input else state

    return tf.while_loop(lambda i, _: i < steps, step, (0, tf.zeros([2, 64])))[1]


@pytest.mark.parametrize(
    ("options", "products"), [({}, 1 + 6), ({"steps": 3}, 1 + 3), ({"reuses_input": True}, 2 * 6)]
)
def test_a_projection_leaves_its_loop(options, products):
    _, y, feeds = build((6, 2, 16), lambda x: recurrence(x, **options))
    changes = tf.group([variable.assign(variable * 1.25) for variable in v1.global_variables()])
    twins = Twins()
    assert sum("MatMul" in step for step in twins.steps(y, feeds)) == products
    for _ in range(4):
        twins.run(y, feeds)
        twins.run(changes)


def test_loops_that_run_at_once():
    x = v1.placeholder(tf.float32, (6, 2, 16))
    first = recurrence(x)
    later = recurrence(x + tf.reduce_mean(first))
    total = first * 2.0 + later + recurrence(x[::-1]) + recurrence(-x, steps=4)
    broken = first + recurrence(x, fails=True)
    twins = Twins()
    for _ in range(20):
        feeds = {x: normal(6, 2, 16)}
        twins.run([total, first], feeds)
        twins.refuse(broken, feeds)
