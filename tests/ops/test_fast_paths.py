"""A fast method gives the direct sum's answer, also for outliers, masks and weights that are not finite."""

import numpy as np
import pytest

import pytfc
from pytfc import ops
from support.harness import Op, check, on_ours
from support.signatures import f32, f64
from support.values import rng

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
# Winograd's method takes each: in blocks, with part of a vector of channels, and with the filter in pieces.
GEOMETRIES = [((1, 34, 33, 32), 48), ((2, 23, 26, 35), 40), ((1, 7, 7, 130), 270)]
geometries = pytest.mark.parametrize(("shape", "outputs"), GEOMETRIES)


def normal(*shape):
    return rng.normal(size=shape).astype(f32)


def direct(x, w):
    padded = np.pad(x.astype(f64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    height, width = x.shape[1:3]
    with np.errstate(all="ignore"):
        return sum(
            padded[:, i : i + height, j : j + width] @ w[i, j].astype(f64) for i, j in np.ndindex(3, 3)
        )


def both_ways(x, w):
    """The convolution, and the same as the gradient of another."""
    sizes, turned = [*x.shape[:3], w.shape[3]], w[::-1, ::-1].swapaxes(2, 3).copy()
    yield on_ours(Op("Conv2D", x, w, **SAME))[0]
    yield on_ours(Op("Conv2DBackpropInput", sizes, turned, x, **SAME))[0]


def assert_within_rounding(found, x, w, finish=lambda y: y, sizes=None):
    """Each output is held to the size of its own terms, for which `sizes` may stand in for the weights."""
    with np.errstate(all="ignore"):
        expected, bound = finish(direct(x, w)), 3e-6 * direct(abs(x), abs(w) if sizes is None else sizes)
    finite = np.isfinite(expected) & np.isfinite(bound)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    assert (abs(found[finite] - expected[finite]) <= bound[finite]).all()


@geometries
@pytest.mark.usefixtures("every_isa")
def test_an_outlier_reaches_only_the_windows_that_hold_it(shape, outputs):
    w = normal(3, 3, shape[3], outputs) / 16
    # A window that holds the outlier may round as if it had met any of the taps.
    sizes = np.broadcast_to(abs(w).max((0, 1)), w.shape)
    for outlier in np.nan, np.inf, -3.4e38, 1e9, 1e5:
        x = np.maximum(normal(*shape), 0)
        for place in (0, 0, 0, 0), (-1, -1, -1, -1), tuple(rng.integers(shape)):
            x[place] = outlier
        for found in both_ways(x, w):
            assert_within_rounding(found, x, w, sizes=sizes)


@geometries
@pytest.mark.usefixtures("every_isa")
def test_a_trained_filter_gives_zero_away_from_a_mask(shape, outputs):
    x, w = normal(*shape) * (rng.random((*shape[:3], 1)) < 0.05), normal(3, 3, shape[3], outputs)
    for found in both_ways(x, w):
        assert_within_rounding(found, x, w)


def test_a_channel_of_another_scale_hides_no_outlier():
    x, w = normal(1, 32, 32, 32), normal(3, 3, 32, 32)
    x[..., 0] *= 1e9
    w[:, :, 0] /= 1e9
    x[0, 13, 13, 1] = 1e7
    for found in both_ways(x, w):
        assert_within_rounding(found, x, w)


@pytest.mark.parametrize("kind", ["ones", "whole numbers", "binomial"])
def test_a_hand_made_filter_over_a_mask_is_exact(kind):
    w = {
        "ones": np.ones((3, 3, 64, 64)),
        "whole numbers": rng.integers(-100, 100, (3, 3, 64, 64)),
        "binomial": np.outer([1, 2, 1], [1, 2, 1])[..., None, None] / 16 * np.eye(64),
    }[kind].astype(f32)
    mask = (rng.random((1, 32, 32, 64)) < 0.5).astype(f32)
    for found in both_ways(mask, w):
        np.testing.assert_array_equal(found, direct(mask, w))


@pytest.mark.parametrize("kind", ["diagonal", "causal", "one huge weight"])
def test_an_uneven_filter_adds_no_noise(kind):
    x, w = np.eye(32, dtype=f32)[rng.integers(32, size=(1, 32, 32))], normal(3, 3, 32, 32)
    if kind == "diagonal":
        w *= np.eye(32, dtype=f32)
    elif kind == "causal":
        w[2] = 0
        x[:, 13:] *= 20
    else:
        w[0, 0, 0, 0] = 1e9
    for found in both_ways(x, w):
        assert_within_rounding(found, x, w)


def test_redone_tiles_pass_through_the_fused_layers_with_constant_weights():
    w, zeros = normal(3, 3, 32, 32), np.zeros(32, f32)
    layer = pytfc.function(lambda x: ops.Relu(ops.BiasAdd(ops.Conv2D(x, w, **SAME), zeros)))
    for outlier in 1, 1e9, np.nan, 1:
        x = normal(1, 18, 18, 32)
        x[0, 5, 5, 5] = outlier
        assert_within_rounding(layer(x).numpy(), x, w, lambda y: np.maximum(y, 0))


def with_first(array, value):
    array = array.copy()
    array.flat[0] = value
    return array


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_padding_that_meets_a_number_that_is_not_finite(dtype, value):
    def positive(*shape):
        return rng.uniform(0.5, 1, shape).astype(dtype)

    for side, channels, taps in (7, 8, 3), (32, 32, 3), (2, 8, 21):
        x = positive(1, side, side, channels)
        for op, outputs in ("Conv2D", channels), ("DepthwiseConv2dNative", 1):
            w, rest = positive(taps, taps, channels, outputs), SAME | {"tol": 16}
            check(op, x, with_first(w, value), **rest)
            check(op + "BackpropFilter", x, w.shape, with_first(x, value), **rest)
            if op == "Conv2D":
                check("Conv2DBackpropInput", x.shape, with_first(w, value), x, **rest)


def test_an_infinite_weight_in_a_separable_layer_gives_what_its_ops_give():
    depthwise, pointwise = with_first(normal(3, 3, 32, 1), np.inf), normal(1, 1, 32, 32)

    def layer(x):
        padded = ops.Pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        between = ops.DepthwiseConv2dNative(padded, depthwise, **SAME | {"padding": "VALID"})
        return ops.Conv2D(between, pointwise, **SAME)

    x = normal(1, 96, 96, 32)
    np.testing.assert_array_equal(pytfc.function(layer)(x).numpy(), layer(x).numpy())


@pytest.mark.parametrize("part", range(3))
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_an_outlier_in_attention_gives_what_its_ops_give(part, value):
    mask = np.triu(np.full((50, 50), -np.inf, f32), 1)

    def attend(queries, keys, values):
        return ops.BatchMatMulV2(ops.Softmax(ops.BatchMatMulV2(queries, keys, adj_y=True) + mask), values)

    parts = [normal(2, 50, 12) for _ in range(3)]
    parts[part][0, 30, 3] = value
    np.testing.assert_allclose(pytfc.function(attend)(*parts).numpy(), attend(*parts).numpy(), 1e-4, 1e-5)


ACTIVATIONS = {
    "swish": lambda x: x * ops.Sigmoid(x),
    "hard swish": lambda x: x * (ops.Relu6(x + 3.0) * (1 / 6)),
    "gelu": lambda x: 0.5 * x * (1.0 + ops.Erf(x / 2**0.5)),
    "gelu by tanh": lambda x: 0.5 * x * (1.0 + ops.Tanh(0.7978845608 * (x + 0.044715 * ops.Pow(x, 3.0)))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_fused_activation_gives_what_its_ops_give_far_from_zero(name):
    sizes = np.array([20, 100, 1e4, 1e9, 1e30, 3e38, np.inf, np.nan], f32)
    x, activation = pytfc.tensor([sizes, -sizes]), ACTIVATIONS[name]
    np.testing.assert_allclose(pytfc.function(activation)(x).numpy(), activation(x).numpy(), 1e-6, 1e-12)


def test_ordinary_activations_keep_winograds_method():
    """It alone lets a pixel change the last bits of outputs in its tile whose windows do not hold it."""
    x, w = np.maximum(normal(1, 32, 32, 64) - 1, 0), normal(3, 3, 64, 64)
    changed = x.copy()
    changed[:, ::4, ::4] += 1
    for before, after in zip(both_ways(x, w), both_ways(changed, w), strict=True):
        assert (before != after)[:, 2::4, 2::4].any(-1).all()
