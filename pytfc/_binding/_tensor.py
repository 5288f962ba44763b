"""`TF_Tensor`, to and from NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pytfc import _capi
from pytfc._binding._arrays import Array, TypeLike, to_array
from pytfc._binding._calls import Owner, Pointer, ffi, lib, own
from pytfc.dtypes import BY_NUMBER, DType, as_dtype, to_numpy
from pytfc.errors import InvalidArgumentError

MAX_RANK = 16
_CELL_SIZE = ffi.sizeof("TF_TString")
_ALIGNMENT = lib.TF_TensorDefaultAlignment()
_END_LOAN = ffi.addressof(lib, "pytfc_end_loan")


def raw_bytes(array: Array) -> Pointer:
    """The elements in row-major order, copied only if they are not so already."""
    flat = array.ravel()
    # The types of ml_dtypes lack the buffer protocol.
    return ffi.from_buffer(flat if flat.dtype.isbuiltin == 1 else flat.view(np.uint8))


def new_tensor(array: Array, dtype: DType, share: bool) -> Pointer:
    """`array` comes from to_array(). With `share`, its memory is used if the alignment allows."""
    if array.ndim > MAX_RANK:
        raise InvalidArgumentError(f"A tensor has at most {MAX_RANK} dimensions, but got {array.ndim}")
    if dtype is DType.string:
        size = array.size * _CELL_SIZE
        tensor = own(lib.TF_AllocateTensor(dtype, array.shape, array.ndim, size), lib.TF_DeleteTensor)
        cells = ffi.cast("TF_TString *", lib.TF_TensorData(tensor))
        for index, item in enumerate(array.flat):
            lib.TF_StringCopy(cells + index, item, len(item))
        return tensor
    data = raw_bytes(array)
    size = array.nbytes
    if share and size and int(ffi.cast("uintptr_t", data)) % _ALIGNMENT == 0:
        loan = ffi.cast("void *", _capi.lend(data))
        return own(
            lib.TF_NewTensor(dtype, array.shape, array.ndim, data, size, _END_LOAN, loan), lib.TF_DeleteTensor
        )
    tensor = own(lib.TF_AllocateTensor(dtype, array.shape, array.ndim, size), lib.TF_DeleteTensor)
    ffi.memmove(lib.TF_TensorData(tensor), data, size)
    return tensor


def tensor_shape(tensor: Pointer) -> tuple[int, ...]:
    return tuple([lib.TF_Dim(tensor, axis) for axis in range(lib.TF_NumDims(tensor))])


def _array_over(tensor: Pointer, writable: bool) -> Array:
    """Numbers share the memory of `tensor`, which comes from own(), and keep it alive. Strings are copied."""
    dtype = BY_NUMBER[lib.TF_TensorType(tensor)]
    shape = tensor_shape(tensor)
    data = lib.TF_TensorData(tensor)
    element = to_numpy(dtype)
    count = math.prod(shape)
    if not count:
        return np.empty(shape, element)
    if dtype is DType.string:
        cells = ffi.cast("TF_TString *", data)
        items = [
            ffi.unpack(lib.TF_StringGetDataPointer(cells + i), lib.TF_StringGetSize(cells + i))
            for i in range(count)
        ]
        return np.array(items, dtype=object).reshape(shape)
    # This deleter does nothing but hold the tensor.
    memory = own(data, tensor.__eq__)
    buffer = ffi.buffer(memory, count * element.itemsize)
    if writable:
        return np.ndarray(shape, element, buffer)
    # This keeps the read-only view as the array's base, so NumPy refuses to make the array writable again.
    return np.frombuffer(memoryview(buffer).toreadonly(), element).reshape(shape)


def tensor_view(tensor: Pointer) -> Array:
    """An array that may share the tensor's memory, and is read-only if it does."""
    return _array_over(tensor, writable=False)


def tensor_array(tensor: Pointer) -> Array:
    """The caller's own array, for a tensor that the caller gives up. Only shared memory is copied."""
    if lib.TF_TensorMaybeMove(tensor):
        return _array_over(tensor, writable=True)
    return tensor_view(tensor).copy()


def as_requested(array: Array, dtype: Any, copy: bool | None) -> Array:
    """What `__array__` gives."""
    if dtype is None or array.dtype == dtype:
        return array.copy() if copy else array
    if copy is False:
        raise ValueError(f"Converting {array.dtype} to {np.dtype(dtype)} needs a copy")
    return array.astype(dtype)


class Tensor(Owner):
    """A `TF_Tensor`. It shares the memory of an array that is contiguous and aligned to 64 bytes."""

    __module__ = "pytfc._tensor"  # Pickles name it.

    def __init__(self, value: Any, dtype: TypeLike | None = None) -> None:
        self._pointer = new_tensor(*to_array(value, None if dtype is None else as_dtype(dtype)), share=True)

    @property
    def dtype(self) -> DType:
        return DType(lib.TF_TensorType(self.pointer))

    @property
    def shape(self) -> tuple[int, ...]:
        return tensor_shape(self.pointer)

    def numpy(self) -> Array:
        """A copy. `np.asarray` gives the same memory instead, read-only."""
        return tensor_view(self.pointer).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return as_requested(tensor_view(self.pointer), dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (tensor_view(self.pointer), self.dtype)

    def __repr__(self) -> str:
        return "<Tensor closed>" if self.closed else f"<Tensor {self.dtype}{list(self.shape)}>"
