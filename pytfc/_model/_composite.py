"""Sparse and ragged tensors, which a graph takes and gives as several dense parts."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from pytfc._binding._arrays import ConversionError, to_array
from pytfc._eager._spec import TensorSpec
from pytfc._eager._value import Value
from pytfc.dtypes import DType

Kind = Literal["sparse", "ragged", "composite"]


class Sparse(NamedTuple):
    """`values[i]` stands at `indices[i]` of a tensor of `dense_shape`."""

    indices: Any
    values: Any
    dense_shape: Any


class Ragged(NamedTuple):
    """Row `i` is `values[row_splits[i] : row_splits[i + 1]]`. The values may be ragged in turn."""

    values: Any
    row_splits: Any

    def tolist(self) -> list[Any]:
        values = self.values.tolist() if hasattr(self.values, "tolist") else self.values
        return [values[start:end] for start, end in itertools.pairwise(np.asarray(self.row_splits))]


class CompositeSpec(TensorSpec):
    """`parts` has the spec of each dense part, under keys such as "words.values"."""

    __slots__ = ("kind", "parts")

    def __init__(self, whole: TensorSpec, kind: Kind, parts: Mapping[str, TensorSpec]) -> None:
        super().__init__(whole.shape, whole.dtype)
        self.kind = kind
        self.parts = parts

    def __str__(self) -> str:
        return f"{len(self.parts)} parts" if self.kind == "composite" else f"{self.kind} {super().__str__()}"

    def __repr__(self) -> str:
        return f"<TensorSpec {self}>"


def by_parts(specs: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    parts = (spec.parts if isinstance(spec, CompositeSpec) else {key: spec} for key, spec in specs.items())
    return {key: spec for some in parts for key, spec in some.items()}


def _rows_of(value: Any) -> Sequence[Any]:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return list(value)
    raise ConversionError(f"Expected a list of rows, but got {value!r:.60}")


def _ragged_parts(value: Any, count: int) -> list[Any]:
    """The flat values, and then `count` row splits. TensorFlow's own class has the same two fields."""
    splits = []
    for _ in range(count):
        if hasattr(value, "row_splits"):
            splits.append(value.row_splits)
            value = value.values
        else:
            rows = [_rows_of(row) for row in _rows_of(value)]
            splits.append([0, *itertools.accumulate(map(len, rows))])
            value = [item for row in rows for item in row]
    if hasattr(value, "row_splits"):
        raise ConversionError(f"It has more than {count} ragged dimensions")
    return [value, *splits]


def _check_row_splits(values: Any, splits: Sequence[Any]) -> None:
    sizes = [len(inner) - 1 for inner in splits[1:]] + [len(values)]
    for outer, size in zip(splits, sizes, strict=True):
        if not len(outer) or outer[0] != 0 or outer[-1] != size or (np.diff(outer) < 0).any():
            raise ConversionError(f"Its row splits must rise from 0 to {size}, but are {outer!s:.60}")


def _check_indices(indices: Any, values: Any, dense_shape: Any) -> None:
    if indices.shape != (len(values), len(dense_shape)):
        raise ConversionError(f"Its indices must have the shape [{len(values)}, {len(dense_shape)}]")
    if ((indices < 0) | (indices >= dense_shape)).any():
        raise ConversionError(f"It has an index outside its shape {dense_shape.tolist()}")


def _as_part(value: Any, spec: TensorSpec, empty_shape: Sequence[int | None]) -> Any:
    if isinstance(value, Value) or spec.dtype in (DType.variant, DType.resource):
        return value
    array = to_array(value, spec.dtype)[0]
    if spec.shape and not array.ndim:
        raise ConversionError(f"Expected a list, but got {value!r:.60}")
    # An empty list does not show its inner sizes.
    return (
        array.reshape([size or 0 for size in empty_shape]) if array.shape == (0,) and empty_shape else array
    )


def take_apart(value: Any, spec: CompositeSpec) -> dict[str, Any]:
    specs = list(spec.parts.values())
    if spec.kind == "ragged":
        values, *splits = _ragged_parts(value, len(specs) - 1)
        parts = [_as_part(values, specs[0], specs[0].shape or ())]
        parts += [_as_part(part, specs[1], ()) for part in splits]
    elif spec.kind == "sparse":
        if not all(hasattr(value, field) for field in Sparse._fields):
            raise ConversionError(f"Expected a pytfc.Sparse, but got {value!r:.60}")
        shape = _as_part(value.dense_shape, specs[2], ())
        indices = _as_part(value.indices, specs[0], (0, *shape.shape))
        parts = [indices, _as_part(value.values, specs[1], ()), shape]
    else:
        parts = list(value) if isinstance(value, list | tuple) else [value]
        if len(parts) != len(specs):
            raise ConversionError(f"Expected a tuple of {len(specs)} tensors, but got {value!r:.60}")
    if all(isinstance(part, np.ndarray) and part.ndim for part in parts):
        if spec.kind == "ragged":
            _check_row_splits(parts[0], parts[1:])
        elif spec.kind == "sparse":
            _check_indices(*parts)
    return dict(zip(spec.parts, parts, strict=True))


def put_together(results: Mapping[str, Any], spec: CompositeSpec) -> Any:
    parts = [results[key] for key in spec.parts]
    if spec.kind != "ragged":
        return Sparse(*parts) if spec.kind == "sparse" else tuple(parts)
    whole = parts[0]
    for splits in reversed(parts[1:]):
        whole = Ragged(whole, splits)
    return whole
