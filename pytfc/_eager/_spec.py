"""What is known of a tensor before it has a value."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeAlias

from pytfc._binding._arrays import TypeLike
from pytfc.dtypes import DType, as_dtype

Shape: TypeAlias = "tuple[int | None, ...] | None"


def as_shape(sizes: Sequence[int | None] | None) -> Shape:
    """None stands for an unknown rank or size, and so does a size of -1."""
    if sizes is None:
        return None
    shape = tuple(None if size is None or size == -1 else operator.index(size) for size in sizes)
    if any(size is not None and size < 0 for size in shape):
        raise ValueError(f"The shape {list(sizes)} has a negative size")
    return shape


def shapes_fit(a: Shape, b: Shape) -> bool:
    """Whether one tensor could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b, strict=True))


def common_shape(a: Shape, b: Shape) -> Shape:
    """What holds for a tensor that has one shape or the other."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def describe(dtype: DType, shape: Shape) -> str:
    sizes = "..." if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
    return f"{dtype}[{sizes}]"


class TensorSpec:
    """A shape and a type. In a model's signature, `name` is that of the tensor in the graph."""

    __slots__ = ("dtype", "name", "shape")

    def __init__(
        self, shape: Sequence[int | None] | None, dtype: TypeLike = DType.float32, name: str = ""
    ) -> None:
        self.shape: Shape = as_shape(shape)
        self.dtype = as_dtype(dtype)
        self.name = name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorSpec):
            return NotImplemented
        return (self.shape, self.dtype, self.name) == (other.shape, other.dtype, other.name)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.name))

    def __str__(self) -> str:
        return describe(self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"TensorSpec({self.shape}, {self.dtype!r}{f', {self.name!r}' if self.name else ''})"
