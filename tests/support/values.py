"""Seeded inputs. The generator starts afresh for each test, from the test's name."""

import ml_dtypes
import numpy as np

from support.signatures import bf16, boolean, c64, c128, f16, f32, f64, i8, i32, i64, string, u8

# For ops whose kernels stock registers for every type, and then refuses some.
USUAL_TYPES = [f16, bf16, f32, f64, c64, c128, i8, u8, i32, i64, boolean, string]

rng = np.random.default_rng(0)


def reseed(seed):
    rng.bit_generator.state = np.random.PCG64(seed).state


def is_inexact(dtype):
    return dtype.kind in "fc" or dtype == bf16


def tensor(value, dtype=None):
    """An array from Python values, which default to int32, float32 and strings of bytes."""
    if dtype is None:
        dtype = np.asarray(value).dtype
        if dtype.kind in "SU":
            dtype = string
        elif not isinstance(value, (np.ndarray, np.generic)):
            dtype = np.dtype({"i": "i4", "f": "f4", "c": "c8"}.get(dtype.kind, dtype))
    if dtype == string:
        texts = np.array(value, object)
        cells = [text.encode() if isinstance(text, str) else bytes(text) for text in texts.flat]
        return np.array(cells, object).reshape(texts.shape)
    if dtype.names and getattr(value, "dtype", None) != dtype:
        return np.asarray(value, dtype[0]).view(dtype)
    return np.asarray(value, dtype)


def rand(dtype, *shape, low=None, high=None):
    """Uniform in [low, high): by default [-3, 3) for floats and [-9, 10) for integers."""
    if dtype.names:
        return rand(dtype[0], *shape, low=low, high=high).view(dtype)
    if dtype == string:
        return tensor(
            np.vectorize(lambda n: f"{n:x}" * (n % 7) ** 2, "O")(rng.integers(0, 16, shape)), string
        )
    if dtype == boolean:
        return np.asarray(rng.random(shape) < 0.5)
    if not is_inexact(dtype):
        low = max(-9 if low is None else low, np.iinfo(dtype).min)
        return np.asarray(rng.integers(low, 10 if high is None else high, shape, dtype))
    real, imaginary = rng.uniform(-3 if low is None else low, 3 if high is None else high, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def edges(dtype):
    """A vector of the values where kernels go wrong. Complex ones are finite."""
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array(
            [
                n
                for n in (info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.max - 1, info.max)
                if n >= info.min
            ],
            dtype,
        )
    if dtype.kind == "c":
        return np.array([0, 1, -1, 1j, -1j, 0.5 - 2j, -2.5 + 0.25j], dtype)
    if not is_inexact(dtype):
        return rand(dtype, 8)
    positive = [0, 1e-3, 0.5, 1, 1.5, 2.5, 6, 20, 200, float(ml_dtypes.finfo(dtype).max) / 4, np.inf]
    return np.array([*positive, *(-float(x) for x in positive), np.nan]).astype(dtype)


def assert_close(actual, expected, **tolerances):
    """Also of one type and shape. NumPy 1, which the tests under Wine have, lacks `strict` for that."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, **tolerances)
