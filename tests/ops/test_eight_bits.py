"""The ops of eight-bit graphs. Integers and ranges are exact."""

import itertools

import numpy as np
import pytest

from support.harness import check, refuse
from support.signatures import f32, qint8, qint32, quint8
from support.values import rand

RANGES = [(-1.0, 2.3), (0.0, 6.0), (-7.5, 0.1), (0.5, 9.0)]
PAIRS = [(*a, *b) for a, b in itertools.product(RANGES, RANGES[:2])]


def levels(*shape, dtype=quint8):
    info = np.iinfo(dtype[0])
    return rand(dtype, *shape, low=info.min, high=info.max + 1)


def test_products():
    for ranges, (a, b) in zip(PAIRS, itertools.cycle(itertools.product((False, True), repeat=2))):
        left, right = levels(5, 600), levels(600, 7)
        check(
            "QuantizedMatMul",
            left.T if a else left,
            right.T if b else right,
            *ranges,
            transpose_a=a,
            transpose_b=b,
            tol=0,
        )
    for ranges, (stride, padding) in zip(PAIRS, itertools.cycle([(1, "SAME"), (2, "SAME"), (2, "VALID")])):
        window = {"strides": [1, stride, stride, 1], "padding": padding}
        check("QuantizedConv2D", levels(2, 7, 6, 8), levels(3, 3, 8, 5), *ranges, **window, tol=0)
    refuse("QuantizedMatMul", levels(2, 3), levels(2, 3), *PAIRS[0])
    refuse("QuantizedMatMul", levels(2, 2), levels(2, 2), 1.0, 1.0, 0.0, 1.0)


@pytest.mark.parametrize("op", ["QuantizedAdd", "QuantizedMul"])
def test_elementwise(op):
    for ranges, (a, b) in itertools.product(PAIRS, [((40,), (40,)), ((), (9,)), ((9,), ()), ((5, 8), (8,))]):
        check(op, levels(*a), levels(*b), *ranges, tol=0)
    refuse(op, levels(2), levels(3), *PAIRS[0])


def test_bias_add():
    for ranges, dtype in itertools.product(PAIRS, (quint8, qint8)):
        check(
            "QuantizedBiasAdd",
            levels(9, 30, dtype=dtype),
            levels(30, dtype=dtype),
            *ranges,
            out_type=qint32,
            tol=0,
        )


@pytest.mark.parametrize("op", ["QuantizedRelu", "QuantizedRelu6"])
def test_activations(op):
    for limits, dtype in itertools.product(RANGES, (quint8, qint32)):
        check(op, levels(200, dtype=dtype), *limits, out_type=dtype, tol=0)
    refuse(op, levels(2), [0.0], 1.0)


@pytest.mark.parametrize("op", ["QuantizedAvgPool", "QuantizedMaxPool"])
def test_pooling(op):
    for padding, dtype in itertools.product(("SAME", "VALID"), (quint8, qint8)):
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": padding}
        check(op, levels(2, 8, 7, 5, dtype=dtype), -1.0, 2.0, **window, tol=0)


def test_movement():
    check("QuantizedReshape", levels(4, 6), [3, -1], -1.0, 2.0, tol=0)
    refuse("QuantizedReshape", levels(4, 6), [5, -1], -1.0, 2.0)
    for dtype, axis in itertools.product((quint8, qint32), (0, 1)):
        parts = [levels(6, 6, dtype=dtype) for _ in range(3)]
        check("QuantizedConcat", axis, parts, [-1.0, 0.5, -3.0], [2.0, 1.0, 3.0], tol=0)


def test_resizing():
    for size, (corners, centres) in itertools.product([[9, 11], [3, 2]], [(0, 0), (1, 0), (0, 1)]):
        attrs = {"align_corners": corners, "half_pixel_centers": centres}
        for images in levels(2, 5, 4, 3), levels(1, 5, 4, 2, dtype=qint32), rand(f32, 1, 5, 4, 2):
            check("QuantizedResizeBilinear", images, size, -1.0, 2.0, **attrs)


def test_narrowing():
    for wide, (low, high) in itertools.product([(-1e4, 1e4), (-300.0, 5e3)], RANGES[:3]):
        sums = rand(qint32, 500, low=-(2**21), high=2**21)
        check("Requantize", sums, *wide, low, high, out_type=quint8, tol=0)
        check("RequantizationRange", sums, *wide, tol=0)
        check("QuantizeDownAndShrinkRange", sums, *wide, out_type=quint8, tol=0)
    refuse("Requantize", sums, -1.0, 1.0, 0.5, 1.0, out_type=quint8)
