"""Convolutions and their gradients.

A sum of n products of numbers below 1 is held to 2 units of sqrt(n), or 4 where Winograd's method applies.
"""

import math

import numpy as np
import pytest

from support.harness import Op, agree, check, check_against, dtypes, on_ours, on_stock, refuse
from support.signatures import f32, f64, i32, i64
from support.values import is_inexact, rand, rng
from support.windows import channels_first, channels_first_attrs, pick, slid_sides, spatial

FAMILIES = {
    "plain": ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "depthwise": (
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ),
    "volume": ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
}
families = pytest.mark.parametrize("family", FAMILIES)
ONES = spatial(1, 1)


def small(dtype, *shape):
    return rand(dtype, *shape, low=-1, high=1) if is_inexact(dtype) else rand(dtype, *shape)


class Case:
    """The inputs of a convolution and of its two gradients."""

    def __init__(self, family, images, filters, dtype=f32, padding="SAME", **attrs):
        self.ops = FAMILIES[family]
        self.attrs = {"padding": padding, "strides": [1] * len(images)} | attrs
        sides = slid_sides(images[1:-1], filters[:-2], **self.attrs)
        outputs = filters[-1] * (filters[-2] if family == "depthwise" else 1)
        self.x, self.w = small(dtype, *images), small(dtype, *filters)
        self.dy = small(dtype, images[0], *sides, outputs)

    def calls(self):
        """Each op, with its inputs and bounds."""
        x, w, dy = self.x, self.w, self.dy
        inputs = (x, w), (x.shape, w, dy), (x, w.shape, dy)
        for op, given, result in zip(self.ops, inputs, (dy, x, w), strict=True):
            terms = w.size * math.prod(dy.shape[:-1]) / max(result.size, 1)
            yield op, given, {"tol": 2, "floor": 1 + math.sqrt(terms), "zero_signs": False}

    def check(self, tol=2):
        for op, inputs, bounds in self.calls():
            if self.x.dtype in dtypes(op):
                check(op, *inputs, **self.attrs, **bounds | {"tol": tol})


def random_case(family, dilates=False):
    rank = 3 if family == "volume" else 2
    taps = [pick(1, 2, 3, 3, 5, 7) for _ in range(rank)]
    strides = [pick(1, 1, 2, 3) for _ in range(rank)]
    dilations = [pick(1, 2, 3) if dilates else 1 for _ in range(rank)]
    channels = pick(1, 3, 8, 17, 40), pick(1, 2, 5, 16, 35, 70)
    if family == "depthwise":
        strides[1], channels = strides[0], (pick(1, 3, 16, 21, 70), pick(1, 1, 1, 2, 9))
    if family == "volume":
        taps = [min(count, 3) for count in taps]
        # Where strides skip more than this, stock's Conv3D misplaces the window.
        strides = [min(stride, count + 1) for stride, count in zip(strides, taps, strict=True)]
    attrs = {"padding": pick("SAME", "VALID", "SAME" if rank == 3 else "EXPLICIT")}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 4, 4).tolist(), 0, 0]
    extra = rng.integers(1, 5 if rank == 3 else 13, rank).tolist()
    sides = [(count - 1) * rate + more for count, rate, more in zip(taps, dilations, extra, strict=True)]
    attrs |= {"strides": spatial(*strides), "dilations": spatial(*dilations)}
    return Case(family, (pick(1, 2, 3), *sides, channels[0]), (*taps, *channels), **attrs)


@families
@pytest.mark.usefixtures("every_isa")
def test_random_geometry(family):
    for _ in range(12 if family == "volume" else 30):
        random_case(family).check()


@families
def test_types(family):
    sides = (3,) * (family == "volume")
    for dtype in dtypes(FAMILIES[family][0]):
        for outputs in 1, 3:
            strides = spatial(*(2,) * (2 + len(sides)))
            Case(family, (2, *sides, 5, 6, 3), (*sides, 2, 3, 3, outputs), dtype, strides=strides).check()


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(
    ("images", "filters", "attrs"),
    [
        ((1, 9, 9, 600), (3, 3, 600, 90), {"strides": spatial(2, 2)}),  # Deeper than a block of weights.
        ((1, 20, 20, 300), (1, 1, 300, 520), {}),
        ((1, 40, 40, 64), (3, 3, 64, 2), {}),  # Dot products.
        ((5, 130, 130, 16), (2, 2, 16, 4), {}),  # Padded in more than one group.
        ((1, 70, 70, 3), (7, 7, 3, 24), {"strides": spatial(2, 2)}),
        ((1, 1, 1, 2), (11, 11, 2, 3), {}),  # Nearly all padding.
        ((2, 2, 1500, 7), (2, 900, 7, 3), {"strides": spatial(1, 40)}),  # Lines that are padded in pieces.
    ],
)
def test_each_method(images, filters, attrs):
    Case("plain", images, filters, **attrs).check()


@pytest.mark.usefixtures("every_isa")
def test_winograd():
    Case("plain", (1, 35, 37, 32), (3, 3, 32, 48)).check(tol=4)
    Case("plain", (2, 26, 23, 67), (3, 3, 67, 150), padding="VALID").check(tol=4)
    Case("plain", (1, 7, 7, 130), (3, 3, 130, 270)).check(tol=4)  # Few tiles.
    Case("plain", (2, 9, 13, 200), (3, 3, 200, 168), padding="VALID").check(tol=4)
    Case("plain", (1, 32, 32, 130), (3, 3, 130, 260)).check(tol=4)


@pytest.mark.usefixtures("every_isa")
def test_depthwise_blocks():
    for taps, stride in (3, 1), (3, 2), (5, 1), (5, 2), (7, 1):
        for width in 7, 30:
            Case("depthwise", (2, 9, width, 36), (taps, taps, 36, 1), strides=spatial(stride, stride)).check()


@families
def test_dilations(family):
    """Stock's CPU kernels mostly lack them, so it is given a filter with zeros between the taps."""
    for _ in range(12):
        case = random_case(family, dilates=True)
        taps = tuple(slice(None, None, rate) for rate in case.attrs["dilations"][1:-1])
        dense, attrs = case.w, case.attrs
        sides = [(count - 1) * axis.step + 1 for count, axis in zip(dense.shape, taps, strict=False)]
        ours = list(case.calls())
        case.w = np.zeros((*sides, *dense.shape[-2:]), f32)
        case.w[taps] = dense
        for (op, inputs, bounds), (_, spread, _) in zip(ours, case.calls(), strict=True):
            (expected,) = on_stock(Op(op, *spread, **attrs | {"dilations": [1] * dense.ndim}))
            check_against(
                [expected[taps] if "Filter" in op else expected], Op(op, *inputs, **attrs), **bounds
            )


@families
def test_channels_first(family):
    for _ in range(5):
        case = random_case(family)
        expected = [on_stock(Op(op, *inputs, **case.attrs))[0] for op, inputs, _ in case.calls()]
        expected[:2] = map(channels_first, expected[:2])
        case.x, case.dy = channels_first(case.x), channels_first(case.dy)
        for (op, inputs, bounds), result in zip(case.calls(), expected, strict=True):
            bounds["floor"] *= 4
            check_against(
                [result], Op(op, *inputs, **channels_first_attrs(case.attrs, case.x.ndim)), **bounds
            )


@pytest.mark.parametrize("dtype", [f32, f64])
def test_groups(dtype):
    """The gradients of groups are those of a block-diagonal filter."""
    for groups, inputs, outputs in (2, 3, 5), (12, 4, 4), (6, 1, 1), (5, 1, 2), (3, 1, 9):
        case = Case("plain", (2, 7, 6, groups * inputs), (3, 2, inputs, groups * outputs), dtype)
        forward, *gradients = case.calls()
        check(forward[0], *forward[1], **case.attrs, **forward[2])
        owner = np.arange(groups * outputs) // outputs
        own = np.arange(groups * inputs)[:, None] // inputs == owner
        case.w = np.tile(case.w, (1, 1, groups, 1)) * own
        dx, dw = (on_stock(Op(op, *given, **case.attrs))[0] for op, given, _ in list(case.calls())[1:])
        dw = (dw * own).reshape(3, 2, groups, inputs, -1).sum(2)
        for (op, given, bounds), expected in zip(gradients, (dx, dw), strict=True):
            check_against([expected], Op(op, *given, **case.attrs), **bounds)


def test_general_op():
    for dtype in dtypes("Conv"):
        x, w = small(dtype, 2, 5, 6, 3), small(dtype, 2, 2, 3, 4)
        check("Conv", x, w, strides=spatial(2, 1), padding="SAME", floor=4)
    w, rest = small(f32, 2, 2, 3, 4), {"padding": "VALID", "floor": 4}
    check("Conv", small(f32, 2, 3, 5, 6, 3), w, strides=ONES, batch_dims=2, **rest)
    check("Conv", small(f32, 2, 5, 6, 3), w, strides=ONES, dilations=spatial(2, 2), **rest)
    x, grouped = small(f32, 2, 5, 6, 6), {"strides": ONES, "padding": "VALID"}
    check_against(on_stock(Op("Conv2D", x, w, **grouped)), Op("Conv", x, w, groups=2, **grouped), floor=4)
    check("Conv", small(f32, 2, 4, 5, 6, 3), small(f32, 2, 2, 2, 3, 4), strides=[1] * 5, **rest)
    refuse("Conv", small(f32, 2, 6, 3), small(f32, 2, 3, 4), strides=[1] * 3, **rest)
    refuse("Conv", small(f32, 2, 5, 6, 4), w, strides=ONES, **rest)


def test_other_forms_of_sizes():
    w, dy = small(f32, 3, 3, 2, 4), small(f32, 2, 3, 3, 4)
    check("Conv2DBackpropInput", [5, 6], w, dy, strides=spatial(2, 2), padding="SAME", floor=4)
    sizes = np.array([2, 1, 3, 3, 2], i64)
    check("Conv3DBackpropInputV2", sizes, w[None], dy[:, None], strides=[1] * 5, padding="SAME", floor=4)


@families
def test_empty(family):
    depth = (2,) * (family == "volume")
    for images, filters, padding in (
        ((0, *depth, 4, 4, 2), (*depth, 2, 2, 2, 3), "SAME"),
        ((1, *depth, 0, 4, 2), (*depth, 2, 2, 2, 3), "SAME"),
        ((1, *depth, 2, 4, 2), (*depth, 3, 2, 2, 3), "VALID"),
    ):
        case = Case(family, images, filters, padding=padding)
        *others, (op, inputs, _) = case.calls()
        check_against(
            [np.zeros(filters, f32)], Op(op, *inputs, **case.attrs)
        )  # Stock leaves it uninitialised.
        for op, inputs, _ in others:
            check(op, *inputs, **case.attrs)


@families
def test_mistakes(family):
    depth = (2,) * (family == "volume")
    case = Case(family, (2, *depth, 5, 5, 4), (*depth, 3, 3, 4, 2), padding="VALID")
    forward, for_input, for_filter = case.ops
    x, w, dy, attrs = case.x, case.w, case.dy, case.attrs
    refuse(forward, x[0], w, **attrs)
    refuse(forward, x, w[0], **attrs)
    refuse(forward, x[..., :3], w, **attrs)
    refuse(forward, x[..., :1, :], w, **attrs)
    for op, inputs, _ in case.calls():
        for strides in [1] * (x.ndim + 1), [2] + [1] * (x.ndim - 1), spatial(*[0] * (x.ndim - 2)):
            refuse(op, *inputs, padding="VALID", strides=strides)
    for wrong in dy[0], dy[:1], dy[..., :1], dy[..., :2, :]:
        refuse(for_input, x.shape, w, wrong, **attrs)
        refuse(for_filter, x, w.shape, wrong, **attrs)
    refuse(for_input, x.shape[1:], w, dy, **attrs)
    refuse(for_input, (*x.shape[:-1], -4), w, dy, **attrs)
    refuse(for_filter, x, w.shape[1:], dy, **attrs)
    refuse(for_filter, x, (-3, *w.shape[1:]), dy, **attrs)


def test_mistakes_in_two_dimensions():
    x, w = small(f32, 1, 5, 5, 4), small(f32, 3, 3, 4, 2)
    for op in "Conv2D", "DepthwiseConv2dNative":
        for paddings in [0] * 6, [0, 0, -1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0]:
            refuse(op, x, w, strides=ONES, padding="EXPLICIT", explicit_paddings=paddings)
        refuse(op, x, w, strides=ONES, padding="SAME", explicit_paddings=[0] * 8)
        for empty in w[:0], w[..., :0]:
            agree(op, x, empty, strides=ONES, padding="SAME")
    refuse("Conv2D", x, w, strides=ONES, padding="SAME", dilations=spatial(0, 1))
    refuse("Conv2D", x, small(f32, 3, 3, 2, 3), strides=ONES, padding="SAME")
    refuse("DepthwiseConv2dNative", x, w, strides=spatial(1, 2), padding="SAME")
    huge = [0, 0, *[np.iinfo(i32).max] * 4, 0, 0]
    code, _ = on_ours(Op("Conv2D", x, w, strides=ONES, padding="EXPLICIT", explicit_paddings=huge))
    assert code == 3


def test_filter_without_outputs():
    for op, rank in ("Conv2D", 4), ("Conv3D", 5):
        for batch in 0, 1:
            images, kernel = np.ones((batch, *[1] * (rank - 1)), f32), np.ones((*[1] * (rank - 1), 0), f32)
            agree(op, images, kernel, strides=[1] * rank, padding="SAME")
