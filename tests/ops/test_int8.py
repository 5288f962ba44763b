"""The int8 kernels of each instruction set, against stock's float32."""

import os

import numpy as np
import pytest

from support import processes
from support.harness import Op, on_stock, program
from support.signatures import f32
from support.values import rng

# Rounding to 8 bits costs about 0.6% for normal weights, and as much for normal inputs.
LEAST_ERROR, MOST_ERROR, WORST_ELEMENT = 1e-3, 0.012, 0.06
WITHOUT_DOTS = "neon" if "aarch64" in os.environ.get("PYTFC_WORKER_PYTHON", os.uname().machine) else "avx512"


@pytest.fixture(autouse=True, params=[None, WITHOUT_DOTS, "avx2", "baseline"], ids=lambda isa: isa or "best")
def each_path(request, monkeypatch):
    monkeypatch.setattr(processes, "forced_isa", request.param)


def normal(*shape):
    return rng.standard_normal(shape).astype(f32)


def fed(array):
    return Op("Identity", array)


def run(op, precision="int8"):
    result = processes.ours(precision).ask("run_as_model", program([op])[1])
    assert not isinstance(result, str), result
    return result


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


def check_rounded(op, least=LEAST_ERROR):
    ours, stock = run(op), on_stock(op)[0]
    assert ours.shape == stock.shape
    assert least <= rms(ours - stock) / rms(stock) < MOST_ERROR
    assert np.abs(ours - stock).max() < WORST_ELEMENT * max(rms(stock), np.abs(stock).max() / 4)


def check_float32(op):
    np.testing.assert_array_equal(run(op), run(op, "float32"))


@pytest.mark.parametrize(
    ("depth", "columns"), [(32, 259), (33, 272), (64, 128), (65, 161), (100, 96), (257, 33), (1030, 48)]
)
def test_products(depth, columns):
    for rows in 1, 2, 3, 4, 5, 6, 7, 23, 97, 200:
        is_flipped = bool(rows % 2)
        weights = normal(columns, depth) if is_flipped else normal(depth, columns)
        check_rounded(Op("MatMul", fed(normal(rows, depth)), weights, transpose_b=is_flipped))
    check_rounded(Op("MatMul", fed(normal(depth, 9)), normal(depth, columns), transpose_a=True))
    assert run(Op("MatMul", fed(normal(0, depth)), normal(depth, columns))).shape == (0, columns)


def test_epilogues_and_merged_products():
    x, residual = fed(normal(50, 130)), fed(normal(50, 300))

    def product(columns=300):
        return Op("MatMul", x, normal(130, columns) / np.float32(12))

    scaled = Op("AddV2", Op("Mul", Op("AddV2", product(), normal(300)), normal(300)), normal(300))
    check_rounded(Op("Relu", Op("AddV2", scaled, residual)))
    check_rounded(Op("LeakyRelu", Op("BiasAdd", product(), normal(300))))
    check_rounded(Op("Mul", Op("Softplus", product()), residual))
    check_rounded(Op("ConcatV2", [product(70), Op("Elu", product()), product(3), product(513)], 1))


def test_a_row_does_not_depend_on_its_batch():
    x, weights = normal(200, 150) * np.exp(5 * normal(200, 1)), normal(150, 100)
    whole = run(Op("MatMul", fed(x), weights))
    for part in np.s_[:1], np.s_[7:10], np.s_[100:147]:
        np.testing.assert_array_equal(run(Op("MatMul", fed(x[part]), weights)), whole[part])
    images, kernel = (
        normal(3, 6, 7, 40) * np.float32([1, 100, 1e-3])[:, None, None, None],
        normal(3, 3, 40, 40),
    )
    whole, last = (run(convolution(part, kernel)) for part in (images, images[2:]))
    np.testing.assert_array_equal(last, whole[2:])


def test_sums_do_not_overflow():
    signs = np.float32([[1], [-1]])
    result = run(Op("MatMul", fed(np.ones((2, 70_000), f32) * signs), np.ones((70_000, 32), f32)))
    np.testing.assert_allclose(result, np.full((2, 32), 70_000) * signs, rtol=0.005)


def test_extreme_rows():
    x, weights = normal(7, 200), normal(200, 64) / np.float32(64)
    x[:3] *= np.float32([[1e37], [1e-32], [0]])
    x[3, 199], x[4, 0], x[5, 70] = np.nan, -np.nan, -np.inf
    op = Op("Relu", Op("MatMul", fed(x), weights))
    ours, stock = run(op), on_stock(op)[0]
    assert np.isnan(ours[3:6]).all()
    assert not ours[2].any()
    for row in 0, 1, 6:
        assert rms(ours[row] - stock[row]) < 2 * MOST_ERROR * rms(stock[row])


def test_a_zero_point_halfway_between_two_steps():
    steps_below = np.arange(4000) % 200 + 20.5
    x = rng.uniform(-20, 20, (4000, 64))
    x[:, 0], x[:, 1] = -steps_below, 254.99 - steps_below
    x, weights = (x * rng.uniform(0.5, 2, (4000, 1))).astype(f32), normal(64, 256)
    expected = x @ weights
    errors = np.linalg.norm(run(Op("MatMul", fed(x), weights)) - expected, axis=1)
    assert (errors < 2 * MOST_ERROR * np.linalg.norm(expected, axis=1)).all()


def test_an_outlier_spoils_only_its_block():
    x, weights = normal(20, 512), normal(512, 64)
    x[:, 5], weights[:64] = 1e6, 0
    check_rounded(Op("MatMul", fed(x), weights))


def test_what_stays_float32():
    x = fed(normal(9, 300))
    with_infinity = normal(300, 64)
    with_infinity[7, 7] = -np.inf
    filter_bank = np.triu(np.tril(normal(300, 64), 5))
    for weights in normal(300, 31), with_infinity, filter_bank, fed(normal(300, 64)):
        check_float32(Op("MatMul", x, weights))
    check_float32(Op("MatMul", fed(normal(9, 40)), normal(40, 128)))
    check_float32(convolution(normal(1, 9, 9, 3), normal(7, 7, 3, 64)))
    check_float32(convolution(normal(1, 9, 9, 512), normal(5, 5, 512, 1), "DepthwiseConv2dNative"))
    check_float32(Op("GatherV2", with_infinity, fed(np.int32([7, 8])), 0))
    check_float32(Op("GatherV2", normal(3000, 8), fed(np.int32([7, 8])), 0))


@pytest.mark.parametrize("width", [32, 67, 200])
def test_embeddings(width):
    table = normal(600, width) * np.exp(3 * normal(600, 1))
    table[5] = 0
    indices = np.int32([[0, 599, 5], [17, 17, 300]])
    rows = run(Op("GatherV2", table, fed(indices), 0))
    errors = np.abs(rows - table[indices]).max(-1)
    assert errors.any()
    assert (errors <= np.abs(table[indices]).max(-1) / 253).all()


def convolution(images, kernel, op="Conv2D", stride=1, padding="SAME", **attrs):
    strides = [1, *[stride] * (images.ndim - 2), 1]
    return Op(op, fed(images), kernel, strides=strides, padding=padding, **attrs)


def test_convolutions():
    for stride in 1, 2, 3:
        for padding in "SAME", "VALID":
            for taps in (1, 1), (1, 3), (5, 2):
                kernel = normal(*taps, 72, 120)
                check_rounded(convolution(normal(2, 11, 9, 72), kernel, stride=stride, padding=padding))
    images, kernel = normal(3, 10, 12, 33), normal(3, 2, 33, 50)
    check_rounded(convolution(images, kernel, dilations=[1, 2, 3, 1]))
    check_rounded(convolution(images, kernel, padding="EXPLICIT", explicit_paddings=[0, 0, 4, 0, 1, 3, 0, 0]))
    check_rounded(
        Op("Tanh", Op("AddV2", convolution(images, kernel / np.float32(30)), fed(normal(3, 10, 12, 50))))
    )
    check_rounded(convolution(normal(2, 5, 6, 99), normal(3, 2, 33, 150)))
    check_rounded(convolution(normal(2, 4, 5, 6, 32), normal(2, 3, 3, 32, 32), "Conv3D", stride=2))
    check_rounded(convolution(normal(5, 70, 70, 32), normal(2, 4, 32, 32), stride=4))
    # Winograd's method in float32 is the faster where bytes have no dot product.
    check_rounded(convolution(normal(1, 20, 20, 64), normal(3, 3, 64, 64)), least=0)


def test_chains():
    wide = Op("Relu6", convolution(normal(2, 23, 19, 40), normal(1, 1, 40, 240) / np.float32(6)))
    for stride in 1, 2:
        attrs = {"strides": [1, stride, stride, 1], "padding": "SAME"}
        filtered = Op("DepthwiseConv2dNative", wide, normal(3, 3, 240, 1), **attrs)
        check_rounded(filtered)
        check_rounded(Op("Conv2D", filtered, normal(1, 1, 240, 48), strides=[1] * 4, padding="SAME"))


def test_transposed_convolutions():
    for stride, taps, padding in (
        (1, 2, "SAME"),
        (2, 3, "SAME"),
        (2, 4, "VALID"),
        (3, 2, "VALID"),
        (2, 1, "SAME"),
    ):
        shape, kernel = [2, 11, 8, 90], normal(taps, taps, 90, 100)
        attrs = {"strides": [1, stride, stride, 1], "padding": padding}
        forward = on_stock(Op("Conv2D", np.zeros(shape, f32), kernel, **attrs))[0]
        bare = Op("Conv2DBackpropInput", np.int32(shape), kernel, fed(normal(*forward.shape)), **attrs)
        check_rounded(Op("Softplus", Op("BiasAdd", bare, normal(90))))
