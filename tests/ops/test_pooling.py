"""Pooling, dilation and patches. Maxima and copies are exact; sums are within a few units."""

import numpy as np
import pytest

from support.harness import Op, agree, check, check_against, dtypes, on_ours, on_stock, refuse
from support.signatures import f32, i32, i64
from support.values import rand, rng
from support.windows import channels_first, channels_first_attrs, pick, slid_sides, spatial

SUMS = {"tol": 3, "floor": 3, "zero_signs": False}
PAIRS = {"ksize": spatial(2, 2), "strides": spatial(2, 2), "padding": "VALID"}


def random_case(rank, dtype=f32):
    """Images with ties, a gradient for their output, and attrs."""
    taps = [pick(1, 2, 3, 4) for _ in range(rank)]
    # Where strides skip more than one pixel, stock's ops of three dimensions misplace the window.
    strides = [min(pick(1, 2, 3), count + 1 if rank == 3 else 3) for count in taps]
    attrs = {"strides": spatial(*strides), "padding": pick("SAME", "VALID")}
    sides = [count + int(rng.integers(0, 4 if rank == 3 else 9)) for count in taps]
    batch, channels = pick(1, 3), pick(1, 3, 16, 21, 70)
    x = (rand(i32, batch, *sides, channels, low=1, high=20) - (0 if dtype.kind == "u" else 30)).astype(dtype)
    dy = rand(dtype, batch, *slid_sides(sides, taps, **attrs), channels)
    return x, dy, attrs | {"ksize": spatial(*taps)}


def calls(rank, x, dy, attrs):
    """Each op with its inputs, for channels-last images."""
    if rank == 3:
        (y,) = on_stock(Op("MaxPool3D", x.astype(f32), **attrs))
        y = y.astype(x.dtype)
        return {
            "MaxPool3D": (x,),
            "MaxPool3DGrad": (x, y, dy),
            "MaxPool3DGradGrad": (x, y, rand(x.dtype, *x.shape)),
            "AvgPool3D": (x,),
            "AvgPool3DGrad": (x.shape, dy),
        }
    y = on_stock(Op("MaxPool", x.astype(f32), **attrs))[0].astype(x.dtype)
    return {
        "MaxPool": (x,),
        "MaxPoolGrad": (x, y, dy),
        "MaxPoolGradGrad": (x, y, rand(x.dtype, *x.shape)),
        "AvgPool": (x,),
        "AvgPoolGrad": (x.shape, dy),
    }


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.usefixtures("every_isa")
def test_random_geometry(rank):
    for _ in range(15):
        x, dy, attrs = random_case(rank)
        for op, inputs in calls(rank, x, dy, attrs).items():
            check(op, *inputs, **attrs, **SUMS)


@pytest.mark.parametrize("rank", [2, 3])
def test_types(rank):
    for dtype in dtypes("MaxPoolGrad"):
        x, dy, attrs = random_case(rank, dtype)
        for op, inputs in calls(rank, x, dy, attrs).items():
            if dtype in dtypes(op):
                check(op, *inputs, **attrs, **SUMS)


@pytest.mark.parametrize("rank", [2, 3])
def test_channels_first(rank):
    x, dy, attrs = random_case(rank)
    for op, inputs in calls(rank, x, dy, attrs).items():
        (expected,) = on_stock(Op(op, *inputs, **attrs))
        moved = [
            channels_first(x).shape if isinstance(item, tuple) else channels_first(item) for item in inputs
        ]
        check_against(
            [channels_first(expected)], Op(op, *moved, **channels_first_attrs(attrs, rank + 2)), **SUMS
        )


def test_windows_as_inputs():
    for dtype in dtypes("MaxPoolV2"):
        x, dy, attrs = random_case(2, dtype)
        inputs, lists = calls(2, x, dy, attrs), (attrs.pop("ksize"), attrs.pop("strides"))
        check("MaxPoolV2", x, *lists, **attrs)
        check("MaxPoolGradV2", *inputs["MaxPoolGrad"], *lists, **attrs, **SUMS)
        check("MaxPoolGradGradV2", *inputs["MaxPoolGradGrad"], *lists, **attrs)
    x = rand(f32, 1, 4, 4, 2)
    for wrong in [1, 2, 2], [1, 0, 2, 1], [2, 2, 2, 1]:
        refuse("MaxPoolV2", x, wrong, spatial(1, 1), padding="SAME")
        refuse("MaxPoolV2", x, spatial(1, 1), wrong, padding="SAME")


def test_argmax():
    for dtype in dtypes("MaxPoolWithArgmax"):
        x, dy, attrs = random_case(2, dtype)
        attrs["include_batch_in_index"] = pick(False, True)
        check("MaxPoolWithArgmax", x, Targmax=i32, **attrs)
        _, positions = on_stock(Op("MaxPoolWithArgmax", x, **attrs))
        check("MaxPoolWithArgmax", x, Targmax=i64, **attrs)
        check("MaxPoolGradWithArgmax", x, dy, positions, **attrs, **SUMS)
    x, dy = rand(f32, 2, 4, 4, 1), rand(f32, 2, 2, 2, 1)
    for position in -1, 32:
        refuse("MaxPoolGradWithArgmax", x, dy, np.full(dy.shape, position, i64), **PAIRS)
    refuse("MaxPoolGradWithArgmax", x, dy, np.zeros(3, i64), **PAIRS)


def test_explicit_padding_and_channel_windows():
    x = rand(f32, 2, 5, 6, 6)
    attrs = {"strides": spatial(2, 1), "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
    padded = np.pad(x, np.reshape(attrs["explicit_paddings"], (4, 2)), constant_values=-9)
    valid = {"ksize": spatial(3, 2), "strides": spatial(2, 1), "padding": "VALID"}
    (y,) = on_stock(Op("MaxPool", padded, **valid))
    check_against([y], Op("MaxPool", x, **valid | attrs))
    (dx,) = on_stock(Op("MaxPoolGrad", padded, y, y, **valid))
    check_against([dx[:, 1:-2, :-1]], Op("MaxPoolGrad", x, y, y, **valid | attrs), **SUMS)
    check("MaxPool", x, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    for ksize, strides in ([1, 1, 1, 4], [1, 1, 1, 4]), ([1, 1, 1, 3], [1] * 4), ([1, 2, 1, 3], [1, 1, 1, 3]):
        refuse("MaxPool", x, ksize=ksize, strides=strides, padding="VALID")


@pytest.mark.usefixtures("every_isa")
def test_whole_images_and_infinities():
    x = rand(f32, 2, 28, 28, 100)
    for op in "MaxPool", "AvgPool":
        check(op, x, ksize=spatial(28, 28), strides=spatial(1, 1), padding="VALID", **SUMS)
        check(op, x, ksize=spatial(3, 3), strides=spatial(1, 1), padding="SAME", **SUMS)
        check(
            op, np.where(x > 2.9, np.inf, np.where(x < -1, -np.inf, x)).astype(f32)[:1, :6], **PAIRS, **SUMS
        )


@pytest.mark.parametrize("rank", [2, 3])
def test_empty_and_mistakes(rank):
    x = rand(f32, 2, *[4] * rank, 3)
    attrs = {"ksize": spatial(*[2] * rank), "strides": spatial(*[2] * rank), "padding": "VALID"}
    dy = rand(f32, 2, *[2] * rank, 3)
    for op, inputs in calls(rank, x[:0], dy[:0], attrs).items():
        if op != "MaxPool3DGradGrad":  # Which stock refuses.
            check(op, *inputs, **attrs)
    for op, inputs in calls(rank, x, dy, attrs).items():
        refuse(op, *inputs[:-1], inputs[-1][0], **attrs)
        for name in "ksize", "strides":
            refuse(op, *inputs, **attrs | {name: [1] * (rank + 3)})
        refuse(op, *inputs, **attrs | {"strides": spatial(*[0] * rank)})
        refuse(op, *inputs, **attrs | {"ksize": spatial(*[9] * rank)})
        if len(inputs) > 1:  # Stock lets an average's gradient of the wrong size pass.
            assert on_ours(Op(op, *inputs[:-1], inputs[-1][:, :1], **attrs))[0] == 3
    for op in "MaxPool", "AvgPool":
        agree(op, rand(f32, 2, 4, 4, 3), **PAIRS | {"ksize": [2, 2, 2, 1]})
        agree(op, rand(f32, 2, 4, 4, 3), **PAIRS | {"ksize": spatial(0, 1)})


def sliding_attrs():
    strides, rates = (spatial(pick(1, 2), pick(1, 3)) for _ in range(2))
    return {"strides": strides, "rates": rates, "padding": pick("SAME", "VALID")}


def test_dilation():
    for dtype in [*dtypes("Dilation2D"), *[f32] * 8]:
        x, w, attrs = rand(dtype, 2, 7, 9, 3), rand(dtype, pick(1, 3), pick(2, 3), 3), sliding_attrs()
        if dtype.itemsize == 2:  # Sums that round could tie in half precision alone.
            x, w = (np.round(item.astype(f32)).astype(dtype) for item in (x, w))
        dy = rand(dtype, *on_stock(Op("Dilation2D", x, w, **attrs))[0].shape)
        check("Dilation2D", x, w, **attrs, zero_signs=False)
        check("Dilation2DBackpropInput", x, w, dy, **attrs, **SUMS)
        check("Dilation2DBackpropFilter", x, w, dy, **attrs, tol=8, floor=10)
    x, w = rand(f32, 1, 4, 4, 2), rand(f32, 2, 2, 2)
    attrs = {"strides": spatial(1, 1), "rates": spatial(1, 1), "padding": "SAME"}
    check("Dilation2D", x[:0], w, **attrs)
    refuse("Dilation2D", x, w[..., :1], **attrs)
    refuse("Dilation2D", x, w[0], **attrs)
    refuse("Dilation2D", x, w, **attrs | {"rates": [2, 1, 1, 1]})
    refuse("Dilation2DBackpropInput", x, w, x[:, 1:], **attrs)
    refuse("Dilation2DBackpropFilter", x, w, x[:, 1:], **attrs)


def test_patches():
    for dtype in dtypes("ExtractImagePatches"):
        ksizes = spatial(pick(1, 3), pick(2, 3))
        check("ExtractImagePatches", rand(dtype, 2, 7, 9, 3), ksizes=ksizes, **sliding_attrs(), tol=0)
    x = rand(f32, 1, 4, 4, 2)
    attrs = {"ksizes": spatial(2, 2), "strides": spatial(1, 1), "rates": spatial(1, 1), "padding": "VALID"}
    check("ExtractImagePatches", x[:0], **attrs)
    refuse("ExtractImagePatches", x[0], **attrs)
    refuse("ExtractImagePatches", x, **attrs | {"ksizes": spatial(7, 1)})
    refuse("ExtractImagePatches", x, **attrs | {"ksizes": [1, 1, 1, 2]})


FRACTIONAL = {"pooling_ratio": spatial(1.44, 2.3), "deterministic": True, "seed": 5, "seed2": 9}


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("pseudo_random", [False, True])
def test_fractional(pseudo_random, overlapping):
    attrs = FRACTIONAL | {"pseudo_random": pseudo_random, "overlapping": overlapping}
    for dtype in dtypes("FractionalMaxPool"):
        images = rng.integers(-50, 50, (2, pick(7, 16, 29), pick(7, 10, 23), 3)).astype(dtype)
        check("FractionalAvgPool", images, **attrs, **SUMS)
        maxima, *edges = check("FractionalMaxPool", images, **attrs)
        gradient = rng.integers(-50, 50, maxima.shape).astype(dtype)
        check("FractionalMaxPoolGrad", images, maxima, gradient, *edges, overlapping=overlapping)
        check(
            "FractionalAvgPoolGrad", i64.type(images.shape), gradient, *edges, overlapping=overlapping, **SUMS
        )


def test_fractional_windows_change_unless_deterministic():
    images = rand(f32, 1, 90, 90, 1)
    draws = [on_ours(Op("FractionalMaxPool", images, pooling_ratio=spatial(1.5, 1.5)))[1] for _ in range(2)]
    assert not np.array_equal(*draws)
    assert all(sorted(np.diff(edges)) == [1] * 30 + [2] * 30 for edges in draws)


def test_fractional_mistakes():
    images = rand(f32, 1, 6, 6, 2)
    for ratios in [1, 0.5, 1, 1], [1, 7, 1, 1], [1, 2, 2, 2], [1, 2, 2, 1, 1]:
        refuse("FractionalMaxPool", images, pooling_ratio=ratios)
    refuse("FractionalAvgPool", images[0], **FRACTIONAL)
    refuse("FractionalAvgPool", images, **FRACTIONAL | {"deterministic": False})
    gradient, edges = rand(f32, 1, 2, 2, 2), i64.type([0, 3, 6])
    for wrong in [0, 3], [-1, 3, 6], [0, 3, 7], [3, 3, 6]:
        shape = i64.type(images.shape)
        assert on_ours(Op("FractionalAvgPoolGrad", shape, gradient, edges, i64.type(wrong)))[0] == 3
        assert (
            on_ours(Op("FractionalMaxPoolGrad", images, gradient, gradient, i64.type(wrong), edges))[0] == 3
        )
