"""Resizing images, and its gradients: within a few units of the harness's tolerance."""

import pytest

from ops.harness import check, dtypes, refuse
from ops.signatures import f32
from ops.values import rand
from ops.windows import pick

MODES = {}, {"align_corners": True}, {"half_pixel_centers": True}
RESIZES = ["ResizeBilinear", "ResizeNearestNeighbor"]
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


def test_gradients():
    for batch, before, after, channels, mode in random_sizes():
        dy, bounds = rand(f32, batch, *after, channels), BOUNDS | {"floor": 3 * max(after)}
        check("ResizeBilinearGrad", dy, rand(f32, batch, *before, channels), **mode, **bounds)
        check("ResizeNearestNeighborGrad", dy, before, **mode, **bounds)
    dy = rand(f32, 2, 5, 6, 3)
    for dtype in dtypes("ResizeBilinearGrad"):
        check("ResizeBilinearGrad", dy, rand(dtype, 2, 3, 4, 3), **BOUNDS)
    for dtype in dtypes("ResizeNearestNeighborGrad"):
        check("ResizeNearestNeighborGrad", rand(dtype, 2, 5, 6, 3), [3, 4], **BOUNDS)
    refuse("ResizeBilinearGrad", dy[0], dy)
    refuse("ResizeBilinearGrad", dy, dy[0])
    refuse("ResizeNearestNeighborGrad", dy, [0, 2])
    refuse("ResizeNearestNeighborGrad", dy, [2])
