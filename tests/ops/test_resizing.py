"""Resizing images, and its gradients: within a few units of the harness's tolerance."""

import pytest

from support.harness import UNIT, check, dtypes, refuse
from support.signatures import f32
from support.values import rand
from support.windows import pick

MODES = {}, {"align_corners": True}, {"half_pixel_centers": True}
RESIZES = ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"]
BOUNDS = {"tol": 4, "floor": 3, "zero_signs": False}


def random_sizes():
    for mode in MODES:
        for _ in range(8):
            sides = [pick(1, 2, 5, 8, 13, 24) for _ in range(4)]
            yield pick(1, 2), sides[:2], sides[2:], pick(1, 2, 3, 4, 16, 21), mode


@pytest.mark.parametrize("op", RESIZES)
@pytest.mark.usefixtures("every_isa")
def test_sizes(op):
    for batch, before, after, channels, mode in random_sizes():
        check(op, rand(f32, batch, *before, channels), after, **mode, **BOUNDS)
    check(op, rand(f32, 1, 100, 150, 3), [224, 97], half_pixel_centers=True, **BOUNDS)


@pytest.mark.parametrize("op", RESIZES)
def test_types_and_mistakes(op):
    for dtype in dtypes(op):
        for size in [5, 3], [3, 4]:
            check(op, rand(dtype, 2, 3, 4, 3), size, **BOUNDS)
    x = rand(f32, 1, 3, 4, 2)
    check(op, x[:0], [2, 2])
    for size in [0, 2], [-1, 2], [2], [[2, 2]]:
        refuse(op, x, size)
    for wrong in x[0], x[:, :0], x[..., :0]:
        refuse(op, wrong, [2, 2])
    refuse(op, x, [2, 2], align_corners=True, half_pixel_centers=True)


@pytest.mark.usefixtures("every_isa")
def test_area():
    for batch, before, after, channels, mode in random_sizes():
        aligns = "align_corners" in mode and min(before) > 1  # Stock would divide by zero.
        check("ResizeArea", rand(f32, batch, *before, channels), after, align_corners=aligns, **BOUNDS)
    for dtype in dtypes("ResizeArea"):
        check("ResizeArea", rand(dtype, 2, 7, 4, 3), [3, 5], **BOUNDS)
    refuse("ResizeArea", rand(f32, 1, 3, 4, 2), [0, 2])


@pytest.mark.parametrize(
    "kernel",
    ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "MitchellCubic"],
)
def test_scale_and_translate(kernel):
    for batch, before, after, channels, mode in random_sizes():
        x, dy = rand(f32, batch, *before, channels), rand(f32, batch, *after, channels)
        scales = [new / old for old, new in zip(before, after, strict=True)]
        placement = (scales, [0, 0]) if mode else (rand(f32, 2, low=0.3), rand(f32, 2))
        attrs = {"kernel_type": kernel, "antialias": pick(False, True)}
        check("ScaleAndTranslate", x, after, *placement, **attrs, **BOUNDS)
        check("ScaleAndTranslateGrad", dy, x, *placement, **attrs, **BOUNDS | {"floor": 3 * max(after)})


def test_scale_and_translate_types_and_mistakes():
    for dtype in dtypes("ScaleAndTranslate"):
        check("ScaleAndTranslate", rand(dtype, 1, 4, 5, 2), [6, 3], [1.5, 0.6], [0, 0], **BOUNDS)
    x = rand(f32, 1, 4, 5, 2)
    refuse("ScaleAndTranslate", x, [6, 3], [1, 1], [0, 0], kernel_type="sharp")
    for size, scales, shifts in ([0, 3], [1, 1], [0, 0]), ([2, 3], [0, 1], [0, 0]), ([2, 3], [1], [0, 0]):
        refuse("ScaleAndTranslate", x, size, scales, shifts)
    refuse("ScaleAndTranslateGrad", x[0], x, [1, 1], [0, 0])


def test_gradients():
    for batch, before, after, channels, mode in random_sizes():
        dy, bounds = rand(f32, batch, *after, channels), BOUNDS | {"floor": 3 * max(after)}
        check("ResizeBilinearGrad", dy, rand(f32, batch, *before, channels), **mode, **bounds)
        check("ResizeBicubicGrad", dy, rand(f32, batch, *before, channels), **mode, **bounds)
        check("ResizeNearestNeighborGrad", dy, before, **mode, **bounds)
    dy = rand(f32, 2, 5, 6, 3)
    for op in "ResizeBilinearGrad", "ResizeBicubicGrad":
        for dtype in dtypes(op):  # The gradient that comes in, and stock's terms, are single precision.
            check(op, dy, rand(dtype, 2, 3, 4, 3), tol=4 * max(1, UNIT[f32] / UNIT[dtype]), floor=3)
    for dtype in dtypes("ResizeNearestNeighborGrad"):
        check("ResizeNearestNeighborGrad", rand(dtype, 2, 5, 6, 3), [3, 4], **BOUNDS)
    refuse("ResizeBicubicGrad", dy[0], dy)
    refuse("ResizeBilinearGrad", dy[0], dy)
    refuse("ResizeBilinearGrad", dy, dy[0])
    refuse("ResizeNearestNeighborGrad", dy, [0, 2])
    refuse("ResizeNearestNeighborGrad", dy, [2])
