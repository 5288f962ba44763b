"""NumPy's indexing, in terms of ops."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from pytfc import ops
from pytfc._eager._dispatch import as_values, choose_place, convert
from pytfc._eager._spec import shapes_fit
from pytfc._eager._value import Value
from pytfc._handle import TensorHandle, from_array
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

_LARGEST = 2**62


def _as_item(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or an array or Value of integers or bools."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if isinstance(item, Value) and not isinstance(item, TensorHandle):
        if item.dtype is DType.bool_ or item.dtype.is_integer:
            return item
    else:
        array = np.asarray(item)
        if array.dtype.kind == "b":
            return array
        if array.dtype.kind in "iu" or not array.size:
            return array.astype(np.int64) if array.ndim else int(array)
    raise IndexError(
        f"An index is an integer, a slice, ..., None, or an array of integers or bools: {item!r:.60}"
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value | np.ndarray) and item.dtype == np.bool_


def _is_array(item: Any) -> bool:
    return _is_mask(item) or (isinstance(item, Value | np.ndarray) and item.ndim != 0)


def _axes_taken(item: Any) -> int:
    if _is_mask(item) and item.ndim is None:
        raise IndexError("A mask must have a known rank")
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if _is_mask(item) else 1


def _bound(bound: Any) -> Any:
    if isinstance(bound, Value) and bound.dtype.is_integer:
        return bound.astype(DType.int64)
    return 0 if bound is None else max(-_LARGEST, min(operator.index(bound), _LARGEST))


def _slice(x: Value, items: list[Any]) -> Value:
    masks: dict[str, Any] = dict.fromkeys(
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0
    )
    ranges: list[tuple[Any, Any, Any]] = []
    for position, item in enumerate(items):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin_mask"] |= bit if item.start is None else 0
            masks["end_mask"] |= bit if item.stop is None else 0
            ranges.append(
                (_bound(item.start), _bound(item.stop), 1 if item.step is None else _bound(item.step))
            )
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            ranges.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            ranges.append((_bound(item), _bound(item) + 1, 1))
    columns: Any = list(zip(*ranges, strict=True))
    if isinstance(x, TensorHandle) and all(type(bound) is int for row in ranges for bound in row):
        columns = [from_array(column, DType.int64, x.context) for column in np.array(columns, np.int64)]
    else:
        columns = as_values(columns, DType.int64, beside=x)
    return ops.StridedSlice(x, *columns, **masks)


def _extremes(item: Any) -> list[int]:
    """The smallest and the largest index of an int or an array."""
    if isinstance(item, int):
        return [item]
    return [item.min(), item.max()] if item.size else []


def _check_bounds(shape: tuple[int | None, ...], items: list[Any]) -> None:
    spare = len(shape) - sum(map(_axes_taken, items))
    axis = 0
    if spare < 0:
        raise IndexError(f"Too many indices for a tensor of rank {len(shape)}")
    for item in items:
        sizes = shape[axis : axis + _axes_taken(item)]
        if _is_mask(item):
            if not shapes_fit(sizes, item.shape):
                raise IndexError(f"A mask of shape {list(item.shape)} does not fit the sizes {list(sizes)}")
        elif isinstance(item, int | np.ndarray) and sizes[0] is not None:
            for end in _extremes(item):
                if not -sizes[0] <= end < sizes[0]:
                    raise IndexError(f"Index {end} is out of range for axis {axis} of size {sizes[0]}")
        axis += spare if item is Ellipsis else len(sizes)


def _gather(x: Value, rank: int, items: list[Any]) -> Value:
    """Slices first. Then the axes with arrays go to the front, for one GatherNd."""
    sliced: list[Any] = []
    indices: dict[int, Value] = {}
    positions = []
    for position, item in enumerate(items):
        if item is Ellipsis:
            sliced += [slice(None)] * (rank - sum(map(_axes_taken, items)))
        elif item is None or isinstance(item, slice):
            sliced.append(item)
        else:
            positions.append(position)
            (value,) = as_values([item], beside=x)
            # A scalar mask adds an axis of size 1, and picks from it.
            is_scalar_mask = _is_mask(value) and value.ndim == 0
            columns = [value.astype(DType.int64)]
            if _is_mask(value):
                found = ops.Where(value[None] if is_scalar_mask else value)
                columns = ops.Unpack(found, num=value.ndim or 1, axis=1)
            for column in columns:
                indices[len(sliced)] = column
                sliced.append(None if is_scalar_mask else slice(None))
    x = _slice(x, sliced)
    order = [*indices, *(axis for axis in range(len(sliced)) if axis not in indices)]
    sizes = ops.Shape(x, out_type=DType.int64)
    zeros = functools.reduce(operator.add, map(ops.ZerosLike, indices.values()))
    wrapped = [
        ops.SelectV2(column < 0, column + sizes[axis], column) + zeros for axis, column in indices.items()
    ]
    if 0 in (x.shape or ()):
        # GatherNd takes nothing from an empty tensor, not even empty rows.
        row_sizes = ops.GatherV2(sizes, np.array(order[len(indices) :], np.int64), 0)
        result = ops.Reshape(x, ops.ConcatV2([ops.Shape(zeros, out_type=DType.int64), row_sizes], 0))
    else:
        result = ops.GatherNd(ops.Transpose(x, order), ops.Pack(wrapped, axis=-1))
    first = order[0]
    if first == 0 or positions[-1] - positions[0] >= len(positions):
        return result
    # When the arrays stand together, their axes take the place of those that they index.
    if zeros.ndim is None:
        raise IndexError("An array of indices must have a known rank")
    count = zeros.ndim
    total = zeros.ndim + len(sliced) - len(indices)
    return ops.Transpose(result, [*range(count, count + first), *range(count), *range(count + first, total)])


def index(x: Value, key: Any) -> Value:
    items = [_as_item(item) for item in (key if isinstance(key, tuple) else [key])]
    ellipses = sum(item is Ellipsis for item in items)
    if ellipses > 1:
        raise IndexError("An index holds at most one ...")
    if not ellipses:
        items.append(Ellipsis)
    x = convert(x, None, choose_place([x, *items]))
    shape = x.shape
    if shape is not None:
        _check_bounds(shape, items)
    try:
        if not any(map(_is_array, items)):
            return _slice(x, items)
        if shape is None:
            raise IndexError("Indexing by arrays needs a tensor of known rank")
        return _gather(x, len(shape), items)
    except InvalidArgumentError as error:
        if any(isinstance(item, Value) or _is_array(item) for item in items):
            raise IndexError(error.message) from None
        raise
