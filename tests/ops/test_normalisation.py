"""Biases, norms, softmax and losses: within a few units of the harness's tolerance."""

import numpy as np
import pytest

from support.harness import Op, check, check_against, dtypes, on_ours, on_stock, refuse
from support.signatures import f32, i32, i64
from support.values import edges, rand
from support.windows import pick

SUMS = {"tol": 4, "floor": 10}


def test_bias():
    for dtype in dtypes("BiasAdd"):
        x = rand(dtype, 2, 3, 4, 5)
        check("BiasAdd", x, rand(dtype, 5))
        check("BiasAdd", x, rand(dtype, 3), data_format="NCHW")
        check("BiasAddV1", x, rand(dtype, 5))
        for layout in "NHWC", "NCHW":
            check("BiasAddGrad", x, data_format=layout, **SUMS)
    for shape in (3, 1), (0, 4), (2, 0), (2, 3, 4), (2, 2, 3, 2, 3):
        x = rand(f32, *shape)
        check("BiasAdd", x, rand(f32, shape[-1]))
        check("BiasAdd", x, rand(f32, shape[1]), data_format="NCHW")
        check("BiasAddGrad", x, **SUMS)
    for op in "BiasAdd", "BiasAddV1":
        for shapes in ((3,), (3,)), ((2, 3), (2,)), ((2, 3), (1, 3)), ((2, 3), (1,)):
            refuse(op, *(rand(f32, *shape) for shape in shapes))
    refuse("BiasAddGrad", rand(f32, 3))


def norm_inputs(dtype, shape, layout):
    channels = shape[1 if layout[1] == "C" else -1]
    vectors = [rand(f32, channels) for _ in range(3)]
    return rand(dtype, *shape), *vectors, rand(f32, channels, low=0.1)


def check_norm(op, inputs, **attrs):
    """Stock fills what it saves for the gradient only in training, and never its last output."""
    expected = on_stock(Op(op, *inputs, **attrs))
    if not attrs.get("is_training", True) or not inputs[0].size:
        expected[3:5] = expected[1:3]
    expected[5:] = map(np.zeros_like, expected[5:])
    check_against(expected, Op(op, *inputs, **attrs), **SUMS)


def check_norm_gradient(op, inputs, **attrs):
    x, scale, _, mean, variance = inputs
    reserve = [rand(f32)] * op.endswith("V3")
    given = rand(x.dtype, *x.shape), x, scale, mean, variance, *reserve
    check(op, *given, **attrs, tol=4, floor=10 * np.sqrt(x.size / max(scale.size, 1)))


NORMS = [
    ("FusedBatchNorm", "FusedBatchNormGrad"),
    ("FusedBatchNormV2", "FusedBatchNormGradV2"),
    ("FusedBatchNormV3", "FusedBatchNormGradV3"),
]


@pytest.mark.parametrize(("op", "gradient"), NORMS)
def test_batch_norm(op, gradient):
    layouts = ["NHWC", "NCHW", "NDHWC", "NCDHW"][: 4 if op.endswith("V3") else 2]
    for dtype in dtypes(op):
        for layout in layouts:
            for training in False, True:
                inputs = norm_inputs(dtype, (2, 3, 4, 5, 2)[: len(layout)], layout)
                attrs = {"data_format": layout, "is_training": training, "epsilon": 0.01}
                check_norm(op, inputs, exponential_avg_factor=pick(1, 0.25), **attrs)
                if training or layout[-1] == "C":
                    check_norm_gradient(gradient, inputs, **attrs)
    x, scale, offset, mean, variance = norm_inputs(f32, (2, 3, 4, 5), "NHWC")
    check_norm(op, (x, scale, offset, mean[:0], variance[:0]))
    check_norm(op, (x[:1, :1, :1], scale, offset, mean, variance))
    check_norm(op, (x[:0], scale, offset, mean, variance))
    refuse(op, x[0], scale, offset, mean, variance)
    refuse(op, x, scale[1:], offset, mean, variance)
    refuse(op, x, scale, offset[None], mean, variance)
    refuse(op, x, scale, offset, mean[:0], variance, is_training=False)
    reserve = [rand(f32)] * op.endswith("V3")
    refuse(gradient, x[1:], x, scale, mean, variance, *reserve)
    refuse(gradient, x, x, scale, mean[1:], variance, *reserve)


@pytest.mark.usefixtures("every_isa")
def test_channel_counts():
    for channels in 1, 3, 8, 16, 37, 130:
        inputs = norm_inputs(f32, (3, 17, 19, channels), "NHWC")
        check("FusedBatchNorm", *inputs, **SUMS)
        check_norm_gradient("FusedBatchNormGrad", inputs)
        check("BiasAdd", *inputs[:2])
        check("BiasAddGrad", inputs[0], tol=4, floor=100)


def test_global_normalisation():
    """Stock keeps this op for old graphs only, so it is held against its formula."""
    for dtype in dtypes("BatchNormWithGlobalNormalization"):
        x, scale, offset, mean, variance = (
            item.astype(dtype) for item in norm_inputs(f32, (2, 3, 4, 5), "NHWC")
        )
        for scales in False, True:
            factor = (scale if scales else 1) / np.sqrt(variance.astype(float) + 0.125)
            expected = ((x.astype(float) - mean) * factor + offset).astype(dtype)
            attrs = {"variance_epsilon": 0.125, "scale_after_normalization": scales}
            op = Op("BatchNormWithGlobalNormalization", x, mean, variance, offset, scale, **attrs)
            check_against([expected], op, **SUMS)


def test_local_response():
    for dtype in dtypes("LRN"):
        for depth, radius, beta in (7, 2, 0.5), (3, 5, 0.75), (40, 0, 1), (400, 4, 0.3):
            x = rand(dtype, 2, 3, 2, depth)
            attrs = {"depth_radius": radius, "bias": 2, "alpha": 0.1, "beta": beta}
            check("LRN", x, **attrs, tol=8)
            check("LRNGrad", rand(dtype, *x.shape), x, *on_stock(Op("LRN", x, **attrs)), **attrs, tol=8)
    x = rand(f32, 1, 2, 2, 3)
    check("LRN", x[:0])
    refuse("LRN", x[0])
    refuse("LRN", x, depth_radius=-1)
    refuse("LRNGrad", x, x[:, 1:], x)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.usefixtures("every_isa")
def test_softmax(op):
    bounds = {"tol": 4, "floor": 1e-3 if op == "Softmax" else 1}
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 3, 5), **bounds)
    for shape in (1,), (4, 1), (0, 3), (3, 0), (37, 2), (9, 10), (5, 16), (5, 33), (70, 1001):
        check(op, rand(f32, *shape) * 4, **bounds)
    check(op, np.stack(np.broadcast_arrays(edges(f32)[:, None], edges(f32)), -1), **bounds, zero_signs=False)
    refuse(op, rand(f32))


def test_cross_entropy():
    dense, sparse = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"
    for dtype in dtypes(dense):
        for rows, width in (3, 5), (0, 4), (2, 1), (130, 41):
            x = rand(dtype, rows, width)
            check(dense, x, rand(dtype, rows, width, low=0, high=2 / width), tol=4, zero_signs=False)
            check(sparse, x, rand(pick(i32, i64), rows, low=0, high=width), tol=4, zero_signs=False)
    x = rand(f32, 3, 4)
    for labels in x[:1], x[:, :1], x[0]:
        check(dense, x, labels, **SUMS)
        check(dense, labels, x, **SUMS)
    refuse(dense, x, x[:2])
    refuse(dense, x[0], x[0])
    for labels in [0, 1, 4], [0, -1, 2], [0, 1], [[0, 1, 2]]:
        refuse(sparse, x, labels)
    refuse(sparse, x[:, :0], [0, 0, 0])


def test_l2_loss():
    for dtype in dtypes("L2Loss"):
        for shape in (), (0,), (3, 5):
            check("L2Loss", rand(dtype, *shape), tol=4)
    check("L2Loss", rand(f32, 300, 301), tol=4)


@pytest.mark.parametrize("is_training", [True, False])
def test_batch_norm_gradient_of_an_empty_batch_is_zero(is_training):
    empty, unknown = rand(f32, 0, 1, 1, 2), np.full(2, np.nan, f32)
    inputs = empty, empty, rand(f32, 2), unknown, unknown
    _, for_scale, for_offset, *_ = on_ours(Op("FusedBatchNormGrad", *inputs, is_training=is_training))
    assert for_scale.tolist() == for_offset.tolist() == [0, 0]
