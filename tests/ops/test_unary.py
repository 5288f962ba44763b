"""Elementwise functions and their gradients: within four units, or sixteen for the special functions."""

import numpy as np
import pytest

from support.harness import Op, check, check_against, dtypes, refuse
from support.signatures import f32, f64, i32, i64
from support.values import edges, rand, tensor

EXACT = [
    "Neg", "Abs", "Sign", "Square", "Round", "Rint", "Floor", "Ceil", "IsNan", "IsInf", "IsFinite", "Invert",
    "PopulationCount", "Relu", "Relu6",
]  # fmt: skip
ELEMENTARY = [
    "Reciprocal", "Inv", "Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Erf", "Erfc", "Sin",
    "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Elu", "Selu",
    "Softplus", "Softsign", "LeakyRelu",
]  # fmt: skip
STOCK_FAULTS = [("Round", i32), ("Round", i64), ("Erf", f64)]
GRADIENTS = [
    "ReciprocalGrad", "SqrtGrad", "RsqrtGrad", "TanhGrad", "SigmoidGrad", "ReluGrad", "Relu6Grad", "EluGrad",
    "SeluGrad", "SoftplusGrad", "SoftsignGrad", "LeakyReluGrad",
]  # fmt: skip


@pytest.mark.parametrize("op", EXACT + ELEMENTARY)
def test_function(op):
    for dtype in [dtype for dtype in dtypes(op) if (op, dtype) not in STOCK_FAULTS]:
        check(op, rand(dtype, 3, 37), tol=4)
        if dtype.kind != "c":
            check(op, edges(dtype), tol=4, zero_signs=not op.startswith("Relu"))
    for shape in [(), (0, 2)]:
        check(op, rand(dtypes(op)[0], *shape), tol=4)


def test_where_stock_is_wrong():
    """It rounds every integer to zero, and gives NaN for the error function of a huge double."""
    for dtype in (i32, i64):
        check_against([edges(dtype)], Op("Round", edges(dtype)))
    check("Erf", rand(f64, 99), tol=4)
    check_against([np.array([1.0, -1.0])], Op("Erf", np.array([1e300, -np.inf])))


@pytest.mark.parametrize("op", ["Expm1", "Log1p", "Sin", "Tan", "Tanh", "Erf", "Asinh", "Atanh", "Sinh"])
def test_small_arguments_keep_their_digits(op):
    check(op, (rand(f64, 200) * 10.0 ** rand(i32, 200, low=-20, high=0)).astype(f32), floor=0, tol=2)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("op", ["Sin", "Cos", "Exp", "Log", "Log1p", "Expm1", "Atan", "Floor"])
def test_wide_range(op):
    check(op, (rand(f64, 50_000) * 10.0 ** rand(i32, 50_000, low=-3, high=7)).astype(f32), tol=2)
    check(op, edges(f32), tol=4)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("op", ["Exp", "Tanh", "Sigmoid"])
def test_wide_range_of_doubles(op):
    x = rand(f64, 5001, low=-7, high=7) * 10.0 ** rand(i32, 5001, low=-9, high=3)
    check(op, x, floor=0, tol=0.1)


@pytest.mark.parametrize("op", GRADIENTS)
def test_gradient(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 3, 37), rand(dtype, 3, 37), tol=4)
    check(op, tensor([[0.0], [2], [np.inf]]).repeat(4, 1), tensor([[0.0, 6, -1, 7]] * 3), zero_signs=False)
    refuse(op, rand(f32, 2), rand(f32, 3))


def test_leaky_slopes():
    for alpha in (0, -0.5, 3):
        check("LeakyRelu", rand(f32, 40), alpha=alpha)
        check("LeakyReluGrad", rand(f32, 40), rand(f32, 40), alpha=alpha)


@pytest.mark.parametrize(
    ("op", "low", "high"), [("Lgamma", 0, 30), ("Digamma", 0, 30), ("Erfinv", -1, 1), ("Ndtri", 0, 1)]
)
def test_special(op, low, high):
    for dtype in dtypes(op):
        check(op, rand(dtype, 300, low=low, high=high), tol=16)
        check(op, tensor([0, 1, -1, 0.5, -0.25, -2.5, 2, 1e-3, np.inf, np.nan], dtype), tol=16)


def test_far_tails():
    check("Ndtri", 10.0 ** -np.arange(1.0, 300, 7), tol=16)
    check("Ndtri", tensor(10.0 ** -np.arange(1.0, 37), f32), tol=16)


@pytest.mark.parametrize("op", ["Igamma", "Igammac", "IgammaGradA"])
def test_incomplete_gamma(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 20, 1, low=0.1, high=20), rand(dtype, 20, low=0, high=30), tol=16)
        check(
            op,
            tensor([[0], [-1], [1.5], [np.nan]], dtype),
            tensor([0, -1, 2, np.nan], dtype),
            tol=16,
            zero_signs=False,
        )
    refuse(op, rand(f32, 2), rand(f32, 3))


def test_zeta():
    for dtype in dtypes("Zeta"):
        check("Zeta", rand(dtype, 20, 1, low=1.1, high=9), rand(dtype, 20, low=0.1, high=30), tol=16)
        check("Zeta", tensor([[0.5], [1], [2], [3], [2.5]], dtype), tensor([0, -1, -2.25, 1], dtype), tol=16)
        check(
            "Polygamma",
            tensor([[0], [1], [2], [5], [1.5], [-1]], dtype),
            rand(dtype, 20, low=0.1, high=30),
            tol=16,
        )


def test_incomplete_beta():
    for dtype in dtypes("Betainc"):
        a, b = rand(dtype, 2, 200, low=0.1, high=10)
        check("Betainc", a, b, rand(dtype, 200, low=0, high=1), tol=16)
        check("Betainc", a[0], b, tensor(0.3, dtype), tol=16)
        check("Betainc", a[0], b[0], tensor([0, 1, -1, 2, np.nan], dtype))
        check("Betainc", tensor([0, -1], dtype), b[0], tensor(0.5, dtype))
    refuse("Betainc", rand(f32, 2), rand(f32, 3), 0.5)


@pytest.mark.parametrize("op", ["BesselI0", "BesselI0e", "BesselI1", "BesselI1e"])
def test_bessel_function(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 3, 37), tol=16)
        check(op, tensor([0, -0.0, np.nan, np.inf, -np.inf], dtype), tol=16)
    for dtype in (f32, f64):
        check(op, rand(dtype, 300, low=-80, high=80), tol=16, floor=0)


@pytest.mark.parametrize(
    "op", ["BesselJ0", "BesselJ1", "BesselY0", "BesselY1", "BesselK0", "BesselK1", "BesselK0e", "BesselK1e"]
)
def test_other_bessel_function(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 3, 37, low=0.01, high=20), tol=16)
    check(op, tensor([1e-30, 1e-9, 1e-3, 100, 600, np.nan], f64), tol=16, floor=0 if "K" in op else 1)
