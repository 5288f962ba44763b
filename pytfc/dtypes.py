"""The element types of tensors, and how they map to NumPy's."""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class DType(enum.IntEnum):
    """The values of `TF_DataType`. A member equals the NumPy type of the same name."""

    float32 = 1
    float64 = 2
    int32 = 3
    uint8 = 4
    int16 = 5
    int8 = 6
    string = 7
    complex64 = 8
    int64 = 9
    bool_ = 10
    qint8 = 11
    quint8 = 12
    qint32 = 13
    bfloat16 = 14
    qint16 = 15
    quint16 = 16
    uint16 = 17
    complex128 = 18
    float16 = 19
    resource = 20
    variant = 21
    uint32 = 22
    uint64 = 23
    float8_e5m2 = 24
    float8_e4m3fn = 25
    float8_e4m3fnuz = 26
    float8_e4m3b11fnuz = 27
    float8_e5m2fnuz = 28
    int4 = 29
    uint4 = 30
    int2 = 31
    uint2 = 32
    float4_e2m1fn = 33

    @classmethod
    def _missing_(cls, value: object) -> DType | None:
        # The outputs of TensorFlow 1 variables have "reference" types, 100 higher.
        return cls(value - 100) if isinstance(value, int) and 100 < value < 200 else None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type, which is `object` for strings. This name lets NumPy take a DType as a dtype."""
        return to_numpy(self)

    @functools.cached_property
    def is_floating(self) -> bool:
        return "float" in self.name

    @functools.cached_property
    def is_complex(self) -> bool:
        return "complex" in self.name

    @functools.cached_property
    def has_gradient(self) -> bool:
        return self.is_floating or self.is_complex

    @functools.cached_property
    def is_integer(self) -> bool:
        return "int" in self.name

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return int(self) == int(other)
        try:
            return isinstance(other, np.dtype | type | str) and as_dtype(other) is self
        except TypeError:
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    def __str__(self) -> str:
        return self.name.rstrip("_")

    def __format__(self, format_spec: str) -> str:
        return format(str(self), format_spec)

    def __repr__(self) -> str:
        return f"pytfc.{self.name}"


BY_NUMBER = {int(member): member for member in DType}  # Quicker than calling DType.
_BY_NAME = {str(member): member for member in DType}


@functools.cache
def to_numpy(dtype: DType) -> np.dtype[Any]:
    if dtype is DType.string:
        return np.dtype(object)
    if dtype in (DType.resource, DType.variant):
        raise TypeError(f"A {dtype} tensor has no NumPy value")
    if dtype is not DType.bfloat16 and dtype <= DType.uint64:
        return np.dtype(str(dtype).removeprefix("q"))
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {dtype} of its own: pip install ml_dtypes") from None
    result: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.name))
    return result


@functools.lru_cache(maxsize=128)
def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.kind in "OSUT":
        return DType.string
    if dtype.name not in _BY_NAME:
        raise TypeError(f"Tensors cannot hold NumPy's {dtype}")
    return _BY_NAME[dtype.name]


def as_dtype(value: DType | DTypeLike | int) -> DType:
    """Takes a DType, its name or number, or anything that NumPy takes as a dtype."""
    if isinstance(value, DType):
        return value
    if isinstance(value, int):
        return DType(value)
    if isinstance(value, str) and value in _BY_NAME:
        return _BY_NAME[value]
    return from_numpy(np.dtype(value))
