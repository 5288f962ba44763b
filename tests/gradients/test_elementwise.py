"""Gradients of elementwise ops."""

import numpy as np
import pytest

from gradients.checks import check_gradient, positive, real
from support.signatures import bf16, boolean, c128, f16, f32, f64
from support.values import rand, tensor

ANYWHERE = [
    "Neg", "Square", "Abs", "Sign", "Exp", "Expm1", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh", "Tanh",
    "Sigmoid", "Erf", "Erfc", "Relu", "Relu6", "Elu", "Selu", "LeakyRelu", "Softplus", "Softsign", "Identity",
    "L2Loss", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e",
]  # fmt: skip
BELOW_ONE = [
    "Log", "Log1p", "Tan", "Asin", "Acos", "Atanh", "Erfinv", "Ndtri", "Lgamma", "Digamma", "Reciprocal",
    "Inv", "Sqrt", "Rsqrt", "BesselJ0", "BesselJ1", "BesselY0", "BesselY1", "BesselK0", "BesselK1",
    "BesselK0e", "BesselK1e",
]  # fmt: skip
ON_COMPLEX = [
    "Neg", "Square", "Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh",
    "Cosh", "Asinh", "Acosh", "Atanh", "Tanh", "Sigmoid", "Reciprocal", "Inv", "Sqrt", "Rsqrt", "Conj",
]  # fmt: skip


@pytest.mark.parametrize("op", ANYWHERE + BELOW_ONE)
def test_unary(op):
    check_gradient(
        op,
        real(2, 3) * 3
        if op == "Relu6"
        else real(2, 3)
        if op in ANYWHERE
        else rand(f64, 2, 3, low=0.1, high=0.9),
    )


@pytest.mark.parametrize("op", ON_COMPLEX)
def test_complex_unary(op):
    # Stock's second gradients leave out conjugates.
    check_gradient(op, rand(c128, 3, low=0.2, high=0.9), skip=["stock second"])


def test_odd_ones():
    check_gradient("Acosh", positive(3) + 1)
    check_gradient("BesselI1", np.zeros(1), skip=["stock"])  # Its slope there is 1, not a half.
    check_gradient("LeakyRelu", real(9), alpha=-0.5)
    for op in ("CheckNumerics", "CheckNumericsV2"):
        check_gradient(op, real(3), message="")
    for op in ("EnsureShape", "PlaceholderWithDefault"):
        check_gradient(op, real(3), shape=[None])
    for op in ("Snapshot", "DeepCopy", "GuaranteeConst"):
        check_gradient(op, real(3), skip=["stock"])
    check_gradient("Print", real(3), [1], first_n=0)
    check_gradient("IdentityN", [real(3), tensor([1]), real()])
    check_gradient("AddN", [real(2), real(2), real(2)])
    check_gradient("Cross", real(2, 3), real(2, 3))
    for dtype in (f16, bf16, f32):
        check_gradient("Tanh", rand(dtype, 5))


def test_changes_of_type():
    for source, target in [(f64, f32), (f16, f32), (f64, c128), (c128, f64)]:
        check_gradient("Cast", rand(source, 3), DstT=target)
    check_gradient("Complex", real(2, 1), real(3), Tout=c128)
    for op in ("Real", "Imag", "Angle", "ComplexAbs"):
        check_gradient(op, rand(c128, 4), Tout=f64, skip=["stock second"])


@pytest.mark.parametrize(
    "op",
    ["Add", "AddV2", "Sub", "Mul", "MulNoNan", "Div", "RealDiv", "DivNoNan", "Xdivy", "Xlogy", "Xlog1py",
     "Pow", "FloorMod", "SquaredDifference", "Maximum", "Minimum", "Atan2", "NextAfter"],
)  # fmt: skip
def test_binary(op):
    for left, right in [((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((), (2,)), ((0, 2), (2,))]:
        check_gradient(op, positive(*left), positive(*right))


@pytest.mark.parametrize("op", ["Mul", "RealDiv", "Pow"])
def test_complex_binary(op):
    check_gradient(op, rand(c128, 2, 3), rand(c128, 3), skip=["stock second"])


@pytest.mark.parametrize("op", ["MulNoNan", "DivNoNan", "Xdivy", "Xlogy", "Xlog1py", "Maximum", "Minimum"])
def test_at_zeros_and_ties(op):
    check_gradient(op, np.array([0.0, 0, 2]), np.array([0.0, 3, 2]), skip=["differences", "second"])


def test_powers_of_negatives():
    check_gradient("Pow", np.array([-2.0, 0, 3]), np.array([2.0, 3, 0]), skip=["differences", "second"])


def test_choices():
    check_gradient("SelectV2", rand(boolean, 4, 1), real(3), real(2, 1, 1))
    for shape in [(), (4,), (4, 3)]:
        check_gradient("Select", rand(boolean, *shape), real(4, 3), real(4, 3))
    for shape in [(), (9,)]:
        check_gradient("ClipByValue", real(9), np.asarray(-positive(*shape)), positive(*shape))


def test_special_functions():
    for op in ("Igamma", "Igammac"):
        check_gradient(op, positive(2, 1), positive(3), skip=["second"])
        check_gradient(op, positive(2, 1), positive(3), wrt=[1], skip=["stock second"])
    check_gradient("Zeta", positive(3) + 1, positive(2, 1), wrt=[1])
    check_gradient("Polygamma", np.array([1.0, 2]), positive(3, 1), wrt=[1])
    check_gradient("Betainc", positive(3), positive(3), rand(f64, 3, low=0.1, high=0.9), wrt=[2])


@pytest.mark.parametrize(
    "op",
    ["ReciprocalGrad", "SqrtGrad", "RsqrtGrad", "TanhGrad", "SigmoidGrad", "ReluGrad", "Relu6Grad", "EluGrad",
     "SeluGrad", "LeakyReluGrad", "SoftplusGrad", "SoftsignGrad"],
)  # fmt: skip
def test_gradient_ops(op):
    check_gradient(op, positive(6), real(6), skip=["stock"] * (op == "SoftsignGrad"))


def test_quantising():
    x, lows, highs = rand(f32, 5, 3), tensor([-1.0, 0.5, 0]), tensor([1.3, 2, 0])
    check_gradient("QuantizeAndDequantize", x, skip=["stock", "differences"])
    check_gradient("QuantizeAndDequantizeV3", x, -1.0, 1.3, 4, wrt=[0], skip=["differences"])
    check_gradient("FakeQuantWithMinMaxArgs", x, min=-1, max=1.3, num_bits=3)
    check_gradient("FakeQuantWithMinMaxVars", x, -1.0, 1.3, narrow_range=True)
    check_gradient("FakeQuantWithMinMaxVarsPerChannel", x, lows, highs)
    check_gradient("QuantizeAndDequantizeV2", x, -1.0, 1.0, range_given=True)
    check_gradient("QuantizeAndDequantizeV4", x, -1.0, 1.0, range_given=True, wrt=[0])
