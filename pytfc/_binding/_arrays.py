"""Turns what people pass as a tensor into a NumPy array of the right type."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pytfc.dtypes import DType, from_numpy, to_numpy
from pytfc.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
TypeLike: TypeAlias = "DType | DTypeLike | int"


class ConversionError(InvalidArgumentError, TypeError):
    """A value cannot become a tensor of the type that is needed."""


def has_own_type(value: Any) -> bool:
    """False for Python's numbers, and lists of them, which take the type that their use asks for."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return type(value) not in (bool, int, float, complex, list, tuple, range)


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    raise ConversionError(f"Expected strings, but got {item!r:.60}")


def _strings(value: Any) -> Array:
    # Not through NumPy's string types, which drop NULs at the end.
    items = np.asarray(value, dtype=object)
    return np.array([_as_bytes(item) for item in items.flat], dtype=object).reshape(items.shape)


def _numbers(value: Any) -> Array:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ConversionError(f"The rows of a tensor must have equal lengths: {error}") from None
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], str | bytes | bytearray):
        array = np.asarray(array.tolist())
        if array.dtype.kind == "O":
            raise ConversionError(f"Cannot make a tensor of {value!r:.60}")
    return array


def _python_default(array: Array) -> DType:
    if array.dtype.kind == "i":
        return DType.int32 if np.array_equal(array.astype(np.int32), array) else DType.int64
    return {"f": DType.float32, "c": DType.complex64}.get(array.dtype.kind) or from_numpy(array.dtype)


def _refuse_overflow(array: Array, result: Array, dtype: DType) -> None:
    if np.isfinite(result).all():
        return
    parts = (np.real, np.imag) if dtype.is_complex else (np.real,)
    for part in parts:
        overflows = np.isfinite(part(array)) & ~np.isfinite(part(result))
        if overflows.any():
            raise ConversionError(f"Cannot convert {array[overflows].flat[0]} to {dtype}: it is out of range")


def _cast(value: Any, array: Array, dtype: DType) -> Array:
    source = from_numpy(array.dtype)
    target = to_numpy(dtype)
    if array.dtype == target:
        return array
    if not array.size:
        return np.empty(array.shape, target)
    if source is DType.string or (source.is_complex and not dtype.is_complex):
        raise ConversionError(f"Cannot convert {source} values to {dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(target)
        if dtype.is_floating or dtype.is_complex:
            _refuse_overflow(array, result, dtype)
            return result
        changed = result != array
    if source is DType.float64 and not has_own_type(value) and np.abs(array).max() >= 2**53:
        # NumPy has made floats of Python's numbers, and so has rounded the large integers.
        array = np.asarray(value, object)
        with contextlib.suppress(OverflowError, ValueError):
            result = array.astype(target)
        changed = result.astype(object) != array
    if changed.any():
        raise ConversionError(f"Cannot convert {array[changed].flat[0]} to {dtype} without changing it")
    return result


def to_array(value: Any, dtype: DType | None = None) -> tuple[Array, DType]:
    """Gives `value` itself if it fits. Floats may be rounded but may not overflow; all else must be exact."""
    if isinstance(value, str | bytes | bytearray):
        value = np.array(_as_bytes(value), dtype=object)
    if dtype is DType.string:
        return _strings(value), dtype
    array = _numbers(value)
    if dtype is None:
        dtype = from_numpy(array.dtype) if has_own_type(value) else _python_default(array)
    return _strings(value) if dtype is DType.string else _cast(value, array, dtype), dtype
