"""Layers as models hold them: constant weights, packed once, and a tail fused into the product.

A sum of n products of numbers below 1 is held to 4 units of sqrt(n).
"""

import math

import pytest

from support.harness import Op, check_as_model, on_stock
from support.signatures import f32
from support.values import rand
from support.windows import pick, spatial

pytestmark = pytest.mark.usefixtures("every_isa")

WIDTHS = 1, 2, 3, 4, 8, 12, 16, 17, 24, 32, 40, 56, 64, 72, 80, 96, 130


def small(*shape):
    return rand(f32, *shape, low=-1, high=1)


def fed(*shape):
    return Op("Identity", small(*shape))


def prelu(x, channels):
    return Op("AddV2", Op("Relu", x), Op("Mul", Op("Relu", Op("Neg", x)), small(channels)))


def gelu(x, _):
    half = Op("Mul", x, 0.5)
    return Op("Mul", half, Op("Erfc", Op("Mul", Op("Neg", x), math.sqrt(0.5))))


ACTIVATIONS = [
    lambda x, _: x,
    lambda x, _: Op("Relu6", x),
    lambda x, _: Op("LeakyRelu", x),
    lambda x, _: Op("Mul", x, Op("Sigmoid", x)),
    prelu,
    gelu,
]


def check_with_tail(x, shape, terms):
    if pick(False, True):
        x = Op("Mul", x, small(shape[-1]))
    if pick(False, True, True):
        x = Op("BiasAdd", x, small(shape[-1]))
    if pick(False, True):
        x = Op("AddV2", x, fed(*shape))
    check_as_model(pick(*ACTIVATIONS)(x, shape[-1]), tol=4, floor=1 + math.sqrt(terms), zero_signs=False)


def test_dense():
    for columns in WIDTHS * 3:
        rows, depth = pick(1, 3, 16, 23, 33, 100), pick(2, 7, 32, 150, 1100, 2402)
        check_with_tail(Op("MatMul", fed(rows, depth), small(depth, columns)), (rows, columns), depth)
    check_with_tail(Op("MatMul", fed(5000, 24), small(24, 40)), (5000, 40), 24)


@pytest.mark.parametrize("op", ["Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative"])
def test_convolutions(op):
    for outputs in WIDTHS * 2:
        batch, height, width = pick(1, 1, 2), pick(1, 7, 14, 30), pick(3, 7, 14, 41)
        taps, stride, inputs = pick(1, 3, 3, 5), pick(1, 1, 2), pick(3, 12, 32, 70)
        shape, large = (batch, height, width, outputs), (batch, height * stride, width * stride)
        attrs = {"strides": spatial(stride, stride), "padding": "SAME"}
        if op == "Conv2D":
            x = Op(op, fed(*large, inputs), small(taps, taps, inputs, outputs), **attrs)
        elif op == "Conv2DBackpropInput":
            shape = (*large, outputs)
            x = Op(op, shape, small(taps, taps, outputs, inputs), fed(batch, height, width, inputs), **attrs)
        else:
            x, inputs = Op(op, fed(*large, outputs), small(taps, taps, outputs, 1), **attrs), 1
        check_with_tail(x, shape, taps * taps * inputs)


def test_large_filters_on_small_images():
    for side in 7, 11, 14:
        x = Op(
            "Conv2D", fed(1, side, side, 150), small(3, 3, 150, 231), strides=spatial(1, 1), padding="SAME"
        )
        check_with_tail(x, (1, side, side, 231), 9 * 150)


def test_chains():
    """Images this large take a depthwise convolution and its neighbours in bands."""
    for before, after in [(1, True), (3, True), (1, False), (0, True)] * 3:
        batch, width, channels = pick((1, 61, 40), (1, 20, 130), (3, 45, 21), (2, 300, 7))
        height, taps, stride = 57, pick(1, 3, 3, 5), pick(1, 1, 2)
        attrs = {"strides": spatial(1, 1), "padding": "SAME"}
        x = fed(batch, height, width, 3 if before else channels)
        if before:
            x = Op("Conv2D", x, small(before, before, 3, channels) / before, **attrs)
            x = pick(*ACTIVATIONS)(Op("BiasAdd", x, small(channels)), channels)
        window = {"strides": spatial(stride, stride), "padding": "SAME"}
        if pick(False, True):
            window |= {
                "padding": "EXPLICIT",
                "explicit_paddings": [0, 0, pick(0, 30), pick(1, 30), 2, 1, 0, 0],
            }
        x = Op("DepthwiseConv2dNative", x, small(taps, taps, channels, 1) / taps, **window)
        if after:
            x = Op("Conv2D", pick(*ACTIVATIONS)(x, channels), small(1, 1, channels, pick(3, 24, 80)), **attrs)
        check_with_tail(x, on_stock(x)[0].shape, channels)


def test_tails_alone():
    for channels in WIDTHS:
        shape = pick(1, 9, 301), channels
        check_with_tail(Op("Abs", fed(*shape)), shape, 1)
