"""Quantising: integers are exact, and floats within two units."""

import itertools

import numpy as np
import pytest

from support.harness import Op, agree, check, check_against, dtypes, on_stock, refuse
from support.signatures import bf16, f32, f64, qint8, qint16, qint32, quint8, quint16
from support.values import rand, tensor

RANGES = [(-1.0, 2.3), (0.5, 2.0), (-2.5, -0.1), (0.0, 0.0)]
LOWS, HIGHS = (tensor(side) for side in zip(*RANGES, strict=True))


def test_fake():
    for bits, narrow in itertools.product((8, 4, 1, 17), (False, True)):
        attrs = {"num_bits": bits, "narrow_range": narrow, "tol": 2, "zero_signs": False}
        for low, high in RANGES:
            agree("FakeQuantWithMinMaxArgs", rand(f32, 50), min=low, max=high, **attrs)
            agree("FakeQuantWithMinMaxVars", rand(f32, 5, 9), low, high, **attrs)
        agree("FakeQuantWithMinMaxVarsPerChannel", rand(f32, 5, 3, 4), LOWS, HIGHS, **attrs)
    refuse("FakeQuantWithMinMaxVars", rand(f32, 4), LOWS, HIGHS)
    refuse("FakeQuantWithMinMaxVarsPerChannel", rand(f32, 4, 3), LOWS, HIGHS)


@pytest.mark.parametrize("op", ["QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"])
def test_round_trip(op):
    for signed, given, narrow, mode in itertools.product(
        (False, True), (False, True), (False, True), ("HALF_TO_EVEN", "HALF_UP")
    ):
        attrs = {
            "signed_input": signed,
            "range_given": given,
            "narrow_range": narrow,
            "round_mode": mode,
            "tol": 2,
            "zero_signs": False,
        }
        for dtype in (f32, f64):
            check(op, rand(dtype, 50), tensor(-1, dtype), tensor(2.3, dtype), num_bits=5, **attrs)
        if not given:
            check(op, rand(f32, 3, 4, 5), LOWS, HIGHS, axis=1, **attrs)
    # Stock refuses given ranges along an axis.
    rows = rand(f32, 3, 9)
    expected = [on_stock(Op(op, rows[i], LOWS[i], HIGHS[i], range_given=True))[0] for i in range(3)]
    check_against(
        [np.stack(expected)],
        Op(op, rows, LOWS[:3], HIGHS[:3], range_given=True, axis=0),
        tol=2,
        zero_signs=False,
    )
    for dtype in dtypes(op):
        check(
            op,
            tensor([-1, 0.26, 0.9, 3], dtype),
            tensor(-1, dtype),
            tensor(1, dtype),
            range_given=True,
            num_bits=3,
            tol=2,
        )
    for low, attrs in [(2.0, {}), (0.0, {"num_bits": 0}), (0.0, {"axis": 1}), (0.0, {"axis": -2})]:
        refuse(op, rand(f32, 4), low, 1.0, range_given=True, **attrs)


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
def test_to_and_from_integers(mode):
    for dtype, narrow in itertools.product((qint8, quint8, qint16, quint16), (False, True)):
        attrs = {"mode": mode, "narrow_range": narrow, "tol": 2, "zero_signs": False}
        for low, high in RANGES:
            check("QuantizeV2", rand(f32, 20), low, high, T=dtype, **attrs)
            check("Dequantize", rand(dtype, 20, low=-99, high=99), low, high, **attrs)
        agree("QuantizeV2", rand(f32, 2, 4, 3), LOWS, HIGHS, T=dtype, axis=1, **attrs)
        agree("Dequantize", rand(dtype, 2, 4, 3), LOWS, HIGHS, axis=1, **attrs)
    agree("QuantizeV2", rand(f32, 20), -1.0, 1.0, T=qint8, mode=mode, round_mode="HALF_TO_EVEN")
    check("Dequantize", rand(qint32, 20, low=-(2**30), high=2**30), -1.0, 1.0, mode=mode, tol=2)
    check("Dequantize", rand(qint8, 20), -1.0, 1.0, dtype=bf16)
    refuse("QuantizeV2", rand(f32, 2), 1.0, 0.0, T=qint8, mode=mode)
    refuse("Dequantize", rand(qint8, 2), LOWS, HIGHS, mode=mode)


def test_other_round_trips():
    for bits in 3, 8, 0:
        agree("QuantizeAndDequantizeV3", rand(f32, 40), -1.0, 2.3, bits, tol=2, zero_signs=False)
    check(
        "QuantizeAndDequantizeV3",
        rand(f64, 4, 9),
        0.0,
        0.0,
        5,
        range_given=False,
        axis=0,
        tol=2,
        zero_signs=False,
    )
    x = rand(f32, 40)
    for given in False, True:
        expected = on_stock(Op("QuantizeAndDequantizeV2", x, -1.0, 2.0, range_given=given))
        deprecated = Op("QuantizeAndDequantize", x, range_given=given, input_min=-1, input_max=2)
        check_against(expected, deprecated, tol=2, zero_signs=False)


def test_gradient_ops():
    dy, x = rand(f32, 5, 3, 4), rand(f32, 5, 3, 4)
    for (low, high), narrow in itertools.product(RANGES, (False, True)):
        attrs = {"num_bits": 4, "narrow_range": narrow, "tol": 8, "zero_signs": False}
        agree("FakeQuantWithMinMaxArgsGradient", dy, x, min=low, max=high, **attrs)
        check("FakeQuantWithMinMaxVarsGradient", dy, x, low, high, **attrs)
        check("FakeQuantWithMinMaxVarsPerChannelGradient", dy, x, LOWS, HIGHS, **attrs)
        check("QuantizeAndDequantizeV4Grad", dy, x, low, high)
    check("QuantizeAndDequantizeV4Grad", dy, x, LOWS[:3], HIGHS[:3], axis=1)
    refuse("FakeQuantWithMinMaxVarsGradient", dy, x[0], -1.0, 1.0)
