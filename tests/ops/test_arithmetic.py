"""Elementwise ops of two or more inputs: within one unit of the harness's tolerance, unless stated."""

import numpy as np
import pytest

from support.harness import agree, check, dtypes, refuse
from support.signatures import (
    bf16,
    boolean,
    c64,
    c128,
    e4m3,
    e5m2,
    f16,
    f32,
    f64,
    i4,
    i8,
    i32,
    i64,
    string,
    u4,
    u8,
    u64,
)
from support.values import edges, is_inexact, rand, tensor

BROADCASTS = [
    ((), ()), ((5,), ()), ((), (2, 3)), ((2, 1, 3), (4, 1)), ((0, 3), (1, 3)), ((3, 70), (70,)),
    ((300, 3), (3,)), ((300, 1), (1, 9)), ((2, 1, 5000), (3, 1)), ((2, 1, 2, 1, 2), (3, 1, 3, 1)),
    ((1, 2, 1, 2, 1, 2, 1, 2), (2,)), ((400, 500), (400, 1)), ((200_003,), ()),
]  # fmt: skip


def nonzero(dtype, *shape):
    values = rand(dtype, *shape)
    return np.where(values == 0, np.ones((), dtype), values)


def check_broadcasts(op, dtype):
    for left, right in BROADCASTS:
        check(op, rand(dtype, *left), rand(dtype, *right))
    refuse(op, rand(dtype, 2), rand(dtype, 3))


@pytest.mark.parametrize(
    "op", ["Add", "AddV2", "Sub", "Mul", "SquaredDifference", "MulNoNan", "Atan2", "NextAfter"]
)
def test_binary(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 37), rand(dtype, 37), tol=2)
        check(op, edges(dtype)[:, None], edges(dtype))
    refuse(op, rand(f32, 2), rand(f32, 3))


@pytest.mark.parametrize(("op", "dtype"), [("Sub", f32), ("Sub", f16), ("Sub", i64), ("Less", f32)])
def test_broadcasting(op, dtype):
    check_broadcasts(op, dtype)


@pytest.mark.parametrize(
    "op", ["Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]
)
def test_comparing(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 9, 37), rand(dtype, 37))
        check(op, edges(dtype)[:, None], edges(dtype), zero_signs=False)
    refuse(op, rand(f32, 2), rand(f32, 3))


@pytest.mark.parametrize("op", ["Equal", "NotEqual"])
def test_shapes_that_conflict_are_unequal(op):
    for right in [(3,), (2,), (), (4, 1)]:
        check(op, rand(i32, 2), rand(i32, *right), incompatible_shape_error=False)


def test_approximate_equal():
    for dtype in dtypes("ApproximateEqual"):
        check("ApproximateEqual", rand(dtype, 50), rand(dtype, 50), tolerance=2)
        check("ApproximateEqual", edges(dtype), edges(dtype))
    refuse("ApproximateEqual", rand(f32, 2), rand(f32, 1))


@pytest.mark.parametrize(
    "op", ["Div", "RealDiv", "TruncateDiv", "FloorDiv", "Mod", "TruncateMod", "FloorMod", "DivNoNan", "Xdivy"]
)
def test_division(op):
    for dtype in dtypes(op):
        if is_inexact(dtype):
            # Quarters keep quotients clear of the integers, where the last bit decides a rounding.
            check(op, (rand(i32, 3, 40) / 4).astype(dtype), (nonzero(i32, 40) / 2).astype(dtype))
            check(op, rand(dtype, 5), nonzero(dtype))
            divisors = (
                edges(dtype)[1:] if dtype.kind == "c" else tensor([0, -0.0, 1, -2, np.inf, np.nan], dtype)
            )
            check(op, edges(dtype)[:, None], divisors, zero_signs=False)
        else:
            check(op, rand(dtype, 3, 40), nonzero(dtype, 40))
            check(op, edges(dtype)[1:, None], edges(dtype)[edges(dtype) != 0])
            refuse(op, rand(dtype, 2), tensor([1, 0], dtype))


def test_pow():
    for dtype in dtypes("Pow"):
        if is_inexact(dtype):
            check("Pow", rand(dtype, 3, 40, low=0.1), rand(dtype, 40), tol=8)
            for exponent in (0, 1, 2, 3, 0.5, -1, -0.5):
                check("Pow", edges(dtype)[1 if dtype.kind == "c" else 0 :], tensor(exponent, dtype), tol=2)
        else:
            check("Pow", rand(dtype, 3, 40), rand(dtype, 40, low=0))
            refuse("Pow", rand(dtype, 2), tensor([1, -1], dtype))


@pytest.mark.parametrize("op", ["Xlogy", "Xlog1py"])
def test_times_logarithm(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 3, 40), rand(dtype, 40, low=0.1), tol=3)
        check(
            op,
            tensor([[0], [2]], dtype),
            tensor([0.5, 3] if dtype.kind == "c" else [0, -1, -2, np.nan], dtype),
        )


@pytest.mark.parametrize("op", ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"])
def test_bits(op):
    for dtype in dtypes(op):
        check(op, edges(dtype)[:, None], edges(dtype))


def test_logic():
    check_broadcasts("LogicalAnd", boolean)
    check("LogicalOr", rand(boolean, 5, 1), rand(boolean, 40))
    check("LogicalNot", rand(boolean, 40))


def test_add_n():
    for dtype in dtypes("AddN"):
        check("AddN", [rand(dtype, 3, 5) for _ in range(3)], tol=3)
    for count, shape in [(1, ()), (2, (0, 2)), (11, (5000,))]:
        check("AddN", [rand(f32, *shape) for _ in range(count)], tol=3)
    refuse("AddN", [rand(f32, 2), rand(f32, 1)])


def test_cross():
    for dtype in dtypes("Cross"):
        check("Cross", rand(dtype, 2, 4, 3), rand(dtype, 2, 4, 3), tol=4)
    for left, right in [((2,), (2,)), ((), ()), ((2, 3), (3,))]:
        refuse("Cross", rand(f32, *left), rand(f32, *right))


def test_select():
    for op in ("Select", "SelectV2"):
        for dtype in dtypes(op):
            check(op, rand(boolean, 3, 4), rand(dtype, 3, 4), rand(dtype, 3, 4))
        for condition in [(), (3,), (4,), (3, 1), (1,), (2, 3, 4)]:
            for dtype in (f32, string):
                agree(op, rand(boolean, *condition), rand(dtype, 3, 4), rand(dtype, 3, 4))
        agree(op, True, rand(f32, 3, 4), rand(f32, 4))
    check("SelectV2", rand(boolean, 90, 1, 70), rand(f32, 5, 1), rand(f32))


def test_clip():
    for dtype in dtypes("ClipByValue"):
        for low, high in [((), ()), ((4, 5), ()), ((), (4, 5)), ((4, 5), (4, 5))]:
            check("ClipByValue", rand(dtype, 4, 5), rand(dtype, *low, high=1), rand(dtype, *high, low=1))
    check("ClipByValue", edges(f32), -1.0, 2.0)
    refuse("ClipByValue", rand(f32, 4, 5), rand(f32, 5), 1.0)


def test_complex():
    for part, whole in [(f32, c64), (f64, np.dtype("c16"))]:
        check("Complex", rand(part, 3, 1), rand(part, 4), Tout=whole)
        for op in ("Real", "Imag", "Angle", "ComplexAbs"):
            check(op, np.append(rand(whole, 9), edges(whole)), Tout=part)
        check("Conj", rand(whole, 9))
    refuse("Real", rand(c64, 2), Tout=f64)


def test_cast():
    types = [*dtypes("AddV2"), boolean]
    for source in types:
        values = rand(source, 40, low=0, high=100)
        for target in types:
            check("Cast", values, DstT=target, tol=0)
    for target in (f16, bf16, f64, boolean):
        check("Cast", edges(f32), DstT=target, tol=0)
    for target in (i8, i32, i64):
        check("Cast", rand(f32, 40, low=-100, high=100), DstT=target)
        check("Cast", edges(i64), DstT=target)
    for source, target in [(f32, bf16), (f32, f16), (f64, f32), (f64, f16)]:
        check("Cast", rand(source, 40), DstT=target, Truncate=True, tol=0)
    for source in (c64, c128):
        check("Cast", tensor([0, 1j, 1, 1e-30 - 1j], source), DstT=boolean)
    check("Cast", rand(string, 2), DstT=string)
    refuse("Cast", rand(string, 2), DstT=f32)


@pytest.mark.parametrize("narrow", [e5m2, e4m3], ids=["e5m2", "e4m3"])
def test_cast_float8(narrow):
    every_value = np.arange(256, dtype=u8).view(narrow)
    for target in f16, bf16, f32, f64, c64, boolean, e5m2, e4m3:
        check("Cast", every_value, DstT=target, tol=0)
    check("Cast", every_value[:80], DstT=i32)
    every_half = np.arange(1 << 16, dtype=np.uint16).view(f16)
    finite = every_half[np.isfinite(every_half)].astype(f64)
    # A double just beside a tie must not be rounded twice.
    near_ties = np.concatenate([finite * (1 + 1e-12), finite * (1 - 1e-12)])
    for values in (
        finite.astype(f16),
        finite.astype(bf16),
        finite.astype(f32),
        near_ties,
        edges(f32),
        edges(f64),
    ):
        check("Cast", values, DstT=narrow)
    for source in f16, bf16, f32, f64:
        check("Cast", rand(source, 200, low=1, high=100), DstT=narrow, Truncate=True)
    refuse("Cast", rand(i32, 2), DstT=narrow)


@pytest.mark.parametrize("narrow", [i4, u4], ids=["int4", "uint4"])
def test_cast_int4(narrow):
    for target in i8, u8, i32, i64, u64, i4, u4:
        check("Cast", np.arange(16, dtype=u8).view(narrow), DstT=target)
    for source in i8, u8, i32, i64, u64:
        check("Cast", np.arange(-40, 40).astype(source), DstT=narrow)
    refuse("Cast", rand(f32, 2), DstT=narrow)
    refuse("Cast", np.zeros(2, narrow), DstT=f32)
