"""Elementwise arithmetic: within one unit of the harness's tolerance."""

import pytest

from ops.harness import check, dtypes, refuse
from ops.signatures import f32
from ops.values import edges, rand

BROADCASTS = [((), ()), ((5,), ()), ((), (2, 3)), ((2, 1, 3), (4, 1)), ((0, 3), (1, 3)), ((3, 70), (70,))]


@pytest.mark.parametrize("op", ["AddV2", "Sub", "Mul"])
def test_binary(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 3), rand(dtype, 3))
        check(op, edges(dtype)[:, None], edges(dtype))
    for left, right in BROADCASTS:
        check(op, rand(f32, *left), rand(f32, *right))
    refuse(op, rand(f32, 2), rand(f32, 3))
