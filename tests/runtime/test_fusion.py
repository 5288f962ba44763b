"""Each fusion happens, with an open batch size, and gives what the unfused graph and stock give."""

import math

import numpy as np
import pytest
import tensorflow as tf

from support.plans import outline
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
    planes, ones = (
        tf.reshape(x, [images, -1, 16, 1]),
        tf.ones([tf.size(x) // (16 * images) if data_format == "NCHW" else 1]),
    )
    normed = v1.nn.fused_batch_norm(planes, ones * scale, ones * 0, data_format=data_format)[0]
    return tf.reshape(normed, tf.shape(x)) * weights(16) + weights(16)


def inverted_residual(x):
    wide = tf.nn.relu6(tf.nn.conv2d(x, weights(1, 1, 8, 64), 1, "SAME") + weights(64))
    mixed = tf.nn.relu(tf.nn.depthwise_conv2d(wide, weights(3, 3, 64, 1), [1] * 4, "SAME"))
    return tf.nn.conv2d(mixed, weights(1, 1, 64, 8), 1, "SAME") + x


HEADS = (2, 29, 3, 10)  # Batch, position, head, depth.


def attention(x, mask=(3, 1, 29), axis=-1, shift=None):
    queries, keys, values = (tf.transpose(part, [0, 2, 1, 3]) for part in (x, x[::-1], tf.sin(x)))
    scores = tf.matmul(queries, keys, transpose_b=True) / 3.0 + weights(*mask)
    scores = scores if shift is None else scores + shift
    return tf.transpose(tf.matmul(tf.nn.softmax(scores, axis), values), [0, 2, 1, 3])


def keras_attention(x, mixing="acbe,aecd->abcd"):
    scores = tf.einsum("aecd,abcd->acbe", x[:, :17], x) * 0.3
    return tf.einsum(mixing, tf.nn.softmax(scores), x[:, 12:, :, :5])


def after(first, second):
    return lambda x: second(first(x))


def pad(x):
    return tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]])


def rms_norm(x):
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6) * weights(16)


def norm_over(x, axes, gamma):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keepdims=True), None, gamma, 1e-3)


def group_norm(x):
    groups = norm_over(tf.reshape(x, [-1, *x.shape[1:3], 2, 4]), [1, 2, 4], weights(2, 4))
    return tf.reshape(groups, tf.shape(x))


def rotary(x):
    first, second = tf.split(x, 2, -1)
    return x * weights(5, 16) + tf.concat([-second, first], -1) * weights(5, 16)


def selected_attention(x):
    is_real = x[:, :, 0, 0] > -1.0
    mask = is_real[:, None, :, None] & is_real[:, None, None, :]
    queries = tf.transpose(x, [0, 2, 1, 3])
    scores = tf.where(mask, tf.matmul(queries, queries, transpose_b=True), -1e9)
    return tf.matmul(tf.nn.softmax(scores) * tf.cast(mask, tf.float32), queries)


def grouped_attention(x):
    queries = tf.transpose(tf.concat([x, tf.sin(x)], 2), [0, 2, 1, 3])
    shared = tf.broadcast_to(tf.transpose(x, [0, 2, 1, 3])[:, :, None], [tf.shape(x)[0], 3, 2, 29, 10])
    shared = tf.reshape(shared, [-1, 6, 29, 10])
    return tf.matmul(tf.nn.softmax(tf.matmul(queries, shared, transpose_b=True)), shared)


def dense_block(x):
    for width in 8, 11:
        grown = tf.nn.conv2d(tf.nn.relu(x * weights(width)), weights(3, 3, width, 3), 1, "SAME")
        x = tf.concat([x, grown], -1)
    return x


def growing_cache(x):
    keys, values = tf.concat([x, tf.sin(x)[:, :, :1]], 2), tf.concat([x[:, :, 2:], x], 2)
    mixed = tf.matmul(tf.nn.softmax(tf.matmul(x[:, :, :1], keys, transpose_b=True)), values)
    return tf.stack([keys, values]) + tf.reduce_sum(mixed)


def first_token(x):
    x = x + dense(tf.nn.relu(dense(x)))
    return layer_norm(x, "centred")[:, 0]


def channels_first(x):
    x = tf.transpose(conv(x), [0, 3, 1, 2])
    return conv(tf.transpose(tf.nn.relu(x + weights(8, 1, 1)), [0, 2, 3, 1]))


# Each spelling, and the maps that it should become.
ACTIVATIONS = {
    "relu": (tf.nn.relu, "relu"),
    "relu6": (tf.nn.relu6, "relu6"),
    "leaky_relu": (lambda x: tf.nn.leaky_relu(x, 0.3), "prelu"),
    "sigmoid": (tf.sigmoid, "sigmoid"),
    "sigmoid_by_exp": (lambda x: 1.0 / (1.0 + tf.exp(-x)), "sigmoid"),
    "tanh": (tf.tanh, "tanh"),
    "swish": (tf.nn.silu, "swish"),
    "hard_swish": (lambda x: x * (tf.nn.relu6(x + 3.0) / 6.0), "hard_swish"),
    "gelu": (tf.nn.gelu, "gelu"),
    "gelu_erf": (lambda x: x * 0.5 * (1.0 + tf.math.erf(x / math.sqrt(2))), "gelu"),
    "gelu_spread": (lambda x: x * (0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5))), "gelu"),
    "gelu_tanh": (lambda x: tf.nn.gelu(x, approximate=True), "gelu_tanh"),
    "prelu": (lambda x: tf.nn.relu(x) + -weights(1, 1, 8) * tf.nn.relu(-x), "prelu"),
    "prelu_abs": (lambda x: tf.nn.relu(x) + weights(8) * (x - abs(x)) * 0.5, "relu abs sub mul mul add"),
    "prelu_where": (lambda x: v1.where(x > 0.0, x, weights(8) * x), "prelu"),
    "prelu_where_negative": (lambda x: tf.where(x < 0.0, x * weights(8), x), "prelu"),
}

# The input's shape, the computation, and the outline of its plan.
FUSIONS = {
    **{
        name: (IMAGES, after(conv, spelling), f"conv{{{maps}}}")
        for name, (spelling, maps) in ACTIVATIONS.items()
    },
    **{
        f"layer_norm_{spelling}": (
            ROWS,
            lambda x, spelling=spelling: layer_norm(x, spelling),
            "norm{mul add}",
        )
        for spelling in ("centred", "shifted", "negated", "divided")
    },
    "layer_norm_by_planes": (ROWS, layer_norm_by_planes, "norm{mul add}"),
    "rms_norm": (ROWS, rms_norm, "norm{mul}"),
    "instance_norm": (IMAGES, lambda x: norm_over(x, [1, 2], weights(8)), "norm{mul}"),
    "group_norm": (IMAGES, after(group_norm, tf.nn.silu), "norm{mul swish}"),
    "group_norm_of_one_pixel": ((3, 1, 1, 8), lambda x: group_norm(x) + x, "norm{mul add}"),
    "softmax": (
        ROWS,
        lambda x: (e := tf.exp(x - tf.reduce_max(x, -1, True))) / tf.reduce_sum(e, -1, True),
        "softmax",
    ),
    "lone_gelu": (ROWS, tf.nn.gelu, "gelu"),
    "common_subexpression": (ROWS, lambda x: tf.sin(x) * tf.sin(x), "fused{sin mul}"),
    "rotary": (ROWS, rotary, "neg concat fused{mul mul add}"),
    "gated_layer": (
        ROWS,
        lambda x: dense(tf.nn.silu(dense(x)) * dense(x)),
        "contract{swish} contract{mul} contract",
    ),
    "shared_input": (
        ROWS,
        lambda x: tf.stack([dense(x), dense(x), dense(x)]),
        "contract merged:contract merged:contract concat",
    ),
    "branches_side_by_side": (
        IMAGES,
        lambda x: tf.concat([tf.nn.relu(conv(x)), x, conv(x) + x], -1),
        "into:conv{relu} into:conv{add} into:concat",
    ),
    "dense_block": (
        IMAGES,
        dense_block,
        "fused{mul relu} into:conv into:concat fused{mul relu} into:conv into:concat",
    ),
    "part_that_is_pooled_too": (
        IMAGES,
        lambda x: tf.concat([y := conv(x), tf.nn.max_pool2d(y, 3, 1, "SAME")], -1),
        "conv pool concat",
    ),
    "batches_joined": (ROWS, lambda x: tf.concat([dense(x), x], 0), "into:contract into:concat"),
    "growing_cache": (
        HEADS,
        growing_cache,
        "sin into:concat into:concat into:concat attention{}{} reduce add",
    ),
    "first_token": (ROWS, first_token, "contract{relu} contract{add} norm{mul add}"),
    "channels_first": (IMAGES, channels_first, "conv{add relu} conv"),
    "bias_and_norm": (
        IMAGES,
        lambda x: tf.nn.relu(batch_norm(tf.nn.bias_add(conv(x), weights(8)))),
        "conv{add mul add relu}",
    ),
    "fused_batch_norm": (IMAGES, after(conv, fused_batch_norm), "conv{sub mul add}"),
    "bias_and_fused_batch_norm": (
        IMAGES,
        lambda x: fused_batch_norm(conv(x) + weights(8)),
        "conv{add sub mul add}",
    ),
    "norm_before_relu": (IMAGES, after(batch_norm, tf.nn.relu), "fused{mul add relu}"),
    "residual": (IMAGES, lambda x: tf.nn.relu(x + batch_norm(conv(x))), "conv{mul add add relu}"),
    "scalars": (IMAGES, lambda x: (conv(x) - 2.0) / 3.0, "conv{sub div}"),
    "padding": (IMAGES, lambda x: tf.nn.relu(conv(pad(x), "VALID")), "conv{relu}"),
    "padded_depthwise": (
        IMAGES,
        lambda x: batch_norm(tf.nn.depthwise_conv2d(pad(x), weights(3, 3, 8, 1), [1, 2, 2, 1], "VALID")),
        "conv{mul add}",
    ),
    "padded_pool": (IMAGES, lambda x: tf.nn.max_pool2d(pad(x - 1.0), 3, 2, "VALID"), "sub pool"),
    "transposed": (
        IMAGES,
        lambda x: tf.tanh(
            tf.nn.conv2d_transpose(x, weights(3, 3, 5, 8), [tf.shape(x)[0], 18, 22, 5], 2) + weights(5)
        ),
        "conv{add tanh}",
    ),
    "dilation": (
        IMAGES,
        lambda x: tf.nn.atrous_conv2d(x, weights(3, 3, 8, 4), 2, "SAME") + weights(4),
        "conv{add}",
    ),
    "dilation_in_one_axis": (
        ROWS,
        lambda x: tf.nn.relu(v1.nn.convolution(x, weights(2, 16, 4), "SAME", dilation_rate=[3])),
        "conv{relu}",
    ),
    "causal": (
        ROWS,
        lambda x: tf.nn.relu(
            tf.nn.conv1d(tf.pad(x, [[0, 0], [2, 0], [0, 0]]), weights(3, 16, 4), 1, "VALID")
        ),
        "conv{relu}",
    ),
    "dilated_causal": (
        ROWS,
        lambda x: tf.tanh(
            v1.nn.convolution(
                tf.pad(x, [[0, 0], [4, 0], [0, 0]]), weights(3, 16, 4), "VALID", dilation_rate=[2]
            )
        ),
        "conv{tanh}",
    ),
    "attention": (HEADS, attention, "sin attention{div add}{}"),
    "causal_attention": (HEADS, lambda x: attention(x, (29, 29)), "sin attention{div add}{}"),
    "shifted_attention": (HEADS, lambda x: attention(x, shift=1e-9), "sin attention{div add add}{}"),
    "selected_attention": (HEADS, selected_attention, "less attention{and select}{and convert mul}"),
    "grouped_attention": (HEADS, grouped_attention, "sin concat attention{}{}"),
    "keras_attention": (HEADS, keras_attention, "attention{mul}{}"),
    "keys_lying_across": (
        (3, 13, 13),
        lambda x: tf.matmul(tf.nn.softmax(tf.matmul(x, x)), x, transpose_b=True),
        "attention{}{}",
    ),
    "transposed_products": (
        HEADS,
        lambda x: tf.transpose(tf.matmul(tf.transpose(x, [2, 0, 3, 1]), weights(3, 1, 29, 4)), [3, 1, 0, 2]),
        "contract",
    ),
    "dense": (ROWS, lambda x: tf.nn.relu(dense(x) + weights(16)), "contract{add relu}"),
    "bias_through_a_reshape": (
        ROWS,
        lambda x: tf.reshape(dense(x), [-1, 5, 4, 4]) + weights(4, 4),
        "contract{add}",
    ),
    "einsum_into_heads": (
        ROWS,
        lambda x: tf.einsum("abc,cde->abde", x, weights(16, 3, 4)) + weights(3, 4),
        "contract{add}",
    ),
    "einsum_from_heads": (
        HEADS,
        lambda x: tf.nn.relu(tf.einsum("abcd,cde->abe", x, weights(3, 10, 9))),
        "contract{relu}",
    ),
    "einsum_with_a_matrix": (
        ROWS,
        lambda x: tf.einsum("abc,cd->abd", x, weights(16, 16)) + x,
        "contract{add}",
    ),
    "tensordot": (
        ROWS,
        lambda x: tf.nn.gelu(tf.tensordot(x, weights(16, 24), 1) + weights(24)),
        "contract{add gelu}",
    ),
    "inverted_residual": (
        (1, 48, 48, 8),
        inverted_residual,
        "conv{add relu6} chained:conv{relu} chained:conv{add}",
    ),
    "separable": (
        (2, 41, 37, 48),
        lambda x: tf.nn.separable_conv2d(x, weights(3, 3, 48, 1), weights(1, 1, 48, 5), [1] * 4, "SAME"),
        "conv chained:conv",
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
    "batches_of_a_broadcast_product": (HEADS, lambda x: tf.matmul(x, weights(2, 1, 10, 4))[:, 3:7]),
    "empty_slice_of_a_single_row": ((3, 1, 16), lambda x: tf.tanh(x)[:, 1:]),
    "product_without_columns": (ROWS, lambda x: tf.reshape(x[0] @ tf.transpose(x[0, :0]), [5, 3, 0])),
    "product_without_depth": (ROWS, lambda x: tf.reshape(x[..., :0], [4, 0]) @ x[0, :0]),
    "real_transpose": (ROWS, lambda x: tf.transpose(x, [1, 0, 2]) * 1.0),
}


def build(shape, function, *, is_open=False):
    x = v1.placeholder(tf.float32, (None, *shape[1:]) if is_open else shape)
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
    shape, function, expected = FUSIONS[name]
    x, y, feeds = build(shape, function, is_open=True)
    inner = inner_values(x, y)
    used_twice = [y + tf.reduce_sum(value) for value in inner]
    changes = tf.group([variable.assign(variable * 1.25) for variable in v1.global_variables()])
    twins = Twins()
    twins.run(y, feeds)
    assert twins.outline(y, feeds) == expected
    assert outline(twins.ours[1].plan(y.name, {x.name: feeds[x]})) != expected
    for batch in 1, 4:
        twins.run(y, {x: normal(batch, *shape[1:])})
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
        assert twins.outline(looped, feeds).count("conv{add relu}") == 2


def test_fusion_survives_ever_changing_shapes():
    x = v1.placeholder(tf.float32, [None, None, None, 8])
    y = tf.nn.silu(batch_norm(conv(pad(x), "VALID")))
    twins = Twins()
    for size in range(2, 14):
        feeds = {x: normal(1 + size % 3, size, 20 - size, 8)}
        twins.run(y, feeds)
        assert twins.outline(y, feeds) == "conv{mul add swish}"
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


@pytest.mark.parametrize("options", [{}, {"steps": 3}, {"reuses_input": True}])
def test_a_projection_leaves_its_loop(options):
    _, y, feeds = build((6, 2, 16), lambda x: recurrence(x, **options))
    changes = tf.group([variable.assign(variable * 1.25) for variable in v1.global_variables()])
    twins = Twins()
    cell = "reduce contract{mul add tanh add}" if "reuses_input" in options else "contract{mul add tanh}"
    assert twins.outline(y, feeds) == f"contract{{add}} scan{{{cell}}}"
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


def test_a_plan_has_symbols_and_guards():
    x, y = (v1.placeholder(tf.float32, [None, 4], name) for name in "xy")
    total = tf.reshape(x + y, [tf.shape(x)[0] * 2, 2])
    twins = Twins()
    feeds = {x: normal(3, 4), y: normal(3, 4)}
    assert twins.plan(total, feeds).splitlines() == [
        "(%0: float[s0,4], %1: float[s0,4])",
        "%2: float[s0,4] = add %0, %1  # add",
        "%3: float[2*s0,2] = reshape %2  # Reshape",
        "yield %3",
        "guard 1 <= s0 <= 1073741823",
        "guard 1 <= s1",
        "guard s1-s0 == 0",
    ]
    for rows in (3, 3), (5, 1), (0, 0), (0, 1), (1, 1), (7, 7):
        twins.run(total, {x: normal(rows[0], 4), y: normal(rows[1], 4)})
    twins.refuse(total, {x: normal(1, 4), y: normal(2, 4)})


def test_a_plan_tells_which_patterns_declined():
    x = v1.placeholder(tf.float32, [None, 5, 16])
    cdf = tf.math.erf(x * 0.7, name="cdf")
    odd_gelu = tf.multiply(x * 0.5, 1.0 + cdf, name="odd_gelu")
    scores = tf.nn.softmax(tf.matmul(x, x, transpose_b=True), name="weights")
    fetches = [odd_gelu, tf.matmul(scores, x), scores]
    plan = Twins().plan(fetches, {x: normal(*ROWS)})
    assert "declined gelu at odd_gelu: it has 0.7 in place of 0.7071068" in plan
    assert "declined attention at weights: the softmax's result has another use" in plan


@pytest.mark.parametrize("spoiler", [None, "large scores", "infinite value", "empty row"])
def test_skipping_masked_blocks_changes_no_answer(spoiler):
    queries, values = (v1.placeholder(tf.float32, [None, 2, None, 8]) for _ in range(2))
    positions = tf.range(tf.shape(queries)[2])
    is_masked = positions[:, None] + (spoiler != "empty row") <= positions
    scores = tf.matmul(queries, queries[:, ::-1], transpose_b=True) - 1e4 * tf.cast(is_masked, tf.float32)
    y = tf.matmul(tf.nn.softmax(scores), values)
    twins = Twins()
    for length in 200, 97, 333:
        feeds = {queries: normal(2, 2, length, 8), values: normal(2, 2, length, 8)}
        if spoiler == "large scores":
            feeds[queries] = np.round(feeds[queries] * 64)
        if spoiler == "infinite value":
            feeds[values][0, 0, -1, 3] = np.inf
        assert twins.outline(y, feeds).endswith("attention{less_equal convert mul sub}{}")
        twins.run(y, feeds, tolerance=2e-3 if spoiler == "empty row" else 1e-5)


def test_a_variable_that_is_written_no_more_is_a_constant_again():
    _, y, feeds = build(IMAGES, after(conv, batch_norm))
    changes = tf.group([variable.assign(variable * 1.25) for variable in v1.global_variables()])
    twins = Twins()
    for _ in range(3):
        twins.run(y, feeds)
        twins.run(changes)
    assert "ReadVariableOp" in twins.outline(y, feeds)
    for _ in range(40):
        twins.run(y, feeds)
    assert twins.outline(y, feeds) == "conv{mul add}"
