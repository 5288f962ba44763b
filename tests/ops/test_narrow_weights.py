"""Models whose weights are float16, bfloat16 or int8 already, on each instruction set."""

import numpy as np
import pytest

from support.harness import Op, check_as_model
from support.signatures import bf16, f16, f32, i32
from support.values import rng

pytestmark = pytest.mark.usefixtures("every_isa")


def eighths(dtype, *shape):
    """Their products and sums are exact in float32."""
    return (rng.integers(-8, 9, shape) / 8).astype(dtype)


def exactly(op, x, weights, **attrs):
    """Our compiler looks through the cast, and keeps the weights as they are."""
    check_as_model(Op(op, Op("Identity", x), Op("Cast", weights, DstT=f32), **attrs), tol=0, zero_signs=False)


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
def test_products_of_half_weights(dtype):
    for rows, depth, columns in (1, 300, 64), (3, 33, 515), (6, 130, 128), (7, 130, 128), (100, 65, 530):
        exactly("MatMul", eighths(f32, rows, depth), eighths(dtype, depth, columns))
        exactly("MatMul", eighths(f32, rows, depth), eighths(dtype, columns, depth), transpose_b=True)


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
def test_convolutions_by_half_weights(dtype):
    for taps, stride, inputs in (1, 1, 130), (1, 2, 130), (3, 2, 40), (2, 1, 260):
        images, kernel = eighths(f32, 2, 9, 8, inputs), eighths(dtype, taps, taps, min(inputs, 130), 128)
        exactly("Conv2D", images, kernel, strides=[1, stride, stride, 1], padding="SAME")


def test_products_of_int8_are_exact():
    for rows, depth, columns in (1, 1000, 33), (7, 65, 300), (100, 130, 130):
        x, weights = (
            rng.integers(-128, 128, shape, np.int8) for shape in [(2, rows, depth), (depth, columns)]
        )
        x[0, 0], weights[:, 0] = -128, -128
        check_as_model(Op("Cast", Op("BatchMatMulV3", Op("Identity", x), weights, Tout=i32), DstT=f32), tol=0)
