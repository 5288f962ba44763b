"""The tensors of eager execution."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from pytfc import _capi
from pytfc._binding._arrays import Array, TypeLike, to_array
from pytfc._binding._calls import Owner, Pointer, buffer_bytes, c_text, call, ffi, lib, own, text
from pytfc._binding._tensor import MAX_RANK, Tensor, new_tensor, raw_bytes, tensor_array, tensor_view
from pytfc._eager import _scope
from pytfc._eager._context import Context, default_context
from pytfc._eager._spec import describe
from pytfc._eager._value import TensorLike, Value
from pytfc.dtypes import BY_NUMBER, DType, as_dtype
from pytfc.errors import Error, UnimplementedError

_SCALAR_FORMATS = {DType.float32: "=f", DType.float64: "=d", DType.int32: "=i", DType.int64: "=q"}
_DLPACK_CPU = (1, 0)
_gc, _untracked, _delete = ffi.gc, _capi.untracked, lib.TFE_DeleteTensorHandle


class TensorHandle(Value, Owner):
    """A tensor with a value, or with one on its way from an asynchronous executor. See `pytfc.tensor`."""

    __slots__ = ("_context",)
    _context: Context

    def __init__(
        self, value: TensorLike, dtype: TypeLike | None = None, *, context: Context | None = None
    ) -> None:
        made = tensor(value, dtype, context=context)
        self._pointer = made.pointer
        self._context = made._context

    @property
    def context(self) -> Context:
        """Where ops on this tensor run, unless another context is selected."""
        return self._context

    @property
    def dtype(self) -> DType:
        return BY_NUMBER[lib.TFE_TensorHandleDataType(self.pointer)]

    @property
    def shape(self) -> tuple[int, ...]:
        dims = ffi.new("int64_t[]", MAX_RANK)
        return tuple(ffi.unpack(dims, call(lib.TFC_TensorHandleShape, self.pointer, dims, MAX_RANK)))

    @property
    def ndim(self) -> int:
        return int(call(lib.TFE_TensorHandleNumDims, self.pointer))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        handle = self.pointer
        return text(call(lib.TFE_TensorHandleDeviceName, handle))

    def resolve(self) -> Tensor:
        """Waits for the value, and gives it as a `Tensor` over the same memory."""
        result = Tensor.__new__(Tensor)
        result._pointer = self._resolved()
        return result

    def _resolved(self) -> Pointer:
        return own(call(lib.TFE_TensorHandleResolve, self.pointer), lib.TF_DeleteTensor)

    def _view(self) -> Array:
        return tensor_view(self._resolved())

    def numpy(self) -> Array:
        """An array that is the caller's own. Strings come as bytes. `np.asarray` shares memory, read-only."""
        return tensor_array(self._resolved())

    def copy_sharing_tensor(self) -> TensorHandle:
        """Another handle to the same tensor. Either may be closed first."""
        return wrap(call(lib.TFE_TensorHandleCopySharingTensor, self.pointer), self._context)

    def to_device(self, device: str) -> TensorHandle:
        """This value on a device such as "CPU:1"."""
        context = _scope.current().context or self._context
        return wrap(
            call(lib.TFE_TensorHandleCopyToDevice, self.pointer, context.pointer, c_text(device)), context
        )

    def __dlpack__(self, **options: Any) -> Any:
        # DLPack has a read-only flag from version 1.0 on. Older consumers get a copy, unless they forbid one.
        may_share = tuple(options.get("max_version") or ()) >= (1, 0) or options.get("copy") is False
        return (self._view() if may_share else self.numpy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorHandle, (self._view(), self.dtype)

    def __repr__(self) -> str:
        if self.closed:
            return "<TensorHandle closed>"
        try:
            start = f"<TensorHandle {describe(self.dtype, self.shape)}"
            values = np.array2string(self._view(), separator=", ")
        except UnimplementedError:
            summary = own(call(lib.TFC_TensorHandleSummary, self.pointer), lib.TF_DeleteBuffer)
            return f"<TensorHandle {self.dtype} {buffer_bytes(summary).decode(errors='replace')}>"
        except Error as error:
            return f"<TensorHandle failed: {error}>"
        except TypeError:
            return f"{start}>"
        return f"{start}\n{values}>" if "\n" in values else f"{start} {values}>"


def _add_fast_path(method: str, op_name: str) -> None:
    """Makes an operator one call into C, once the slow path has prepared its op in the context."""
    slow_path = getattr(Value, method)
    current = _scope.current
    top = _scope.TOP
    run = lib.TFC_OpRunSimple
    new = object.__new__
    no_status = ffi.NULL

    def operator(x: TensorHandle, y: TensorLike) -> Any:
        if current() is top:
            context = x._context
            other = y if type(y) is TensorHandle else from_number(y, x.dtype, context)
            try:
                result = run(context._ops[op_name], x._pointer, other._pointer, no_status)  # type: ignore[union-attr]
            except (AttributeError, KeyError, TypeError):
                result = None
            if result:
                handle = new(TensorHandle)
                handle._pointer = _untracked(_gc(result, _delete))
                handle._context = context
                return handle
        # These ops have no side effect, so the slow path can find out what went wrong.
        return slow_path(x, y)

    setattr(TensorHandle, method, operator)


_FAST_OPERATORS = {
    "__add__": "AddV2",
    "__sub__": "Sub",
    "__mul__": "Mul",
    "__lt__": "Less",
    "__gt__": "Greater",
}
for _method, _op_name in _FAST_OPERATORS.items():
    _add_fast_path(_method, _op_name)


def wrap(new_handle: Pointer, context: Context) -> TensorHandle:
    handle = object.__new__(TensorHandle)
    handle._pointer = _untracked(_gc(new_handle, _delete))  # As own() does, without its call.
    handle._context = context
    return handle


def from_number(value: object, dtype: DType | None, context: Context) -> TensorHandle | None:
    """A scalar of a usual type without NumPy's help, or None if `value` is not that simple."""
    kind = type(value)
    if (kind is not float and kind is not int) or dtype not in _SCALAR_FORMATS:
        return None
    try:
        data = struct.pack(_SCALAR_FORMATS[dtype], value)
    except (struct.error, OverflowError):
        return None
    return wrap(call(lib.TFC_NewTensorHandleFromData, dtype, ffi.NULL, 0, data, len(data)), context)


def from_array(array: Array, dtype: DType, context: Context, share: bool = False) -> TensorHandle:
    if share or dtype is DType.string:
        return wrap(call(lib.TFE_NewTensorHandle, new_tensor(array, dtype, share)), context)
    arguments = dtype, array.shape, array.ndim, raw_bytes(array), array.nbytes
    return wrap(call(lib.TFC_NewTensorHandleFromData, *arguments), context)


def tensor(
    value: TensorLike, dtype: TypeLike | None = None, *, copy: bool = True, context: Context | None = None
) -> TensorHandle:
    """Makes a tensor of an array, a number, a string or nested lists.

    Python's floats become float32 and its integers int32, unless `dtype` says otherwise. With `copy=False`, a
    contiguous array that is aligned to 64 bytes is shared, so that later writes to it change the tensor.
    """
    context = context or _scope.current().context or default_context()
    context.pointer  # noqa: B018 (raises if closed)
    if dtype is None and isinstance(value, Value | Tensor):
        dtype = value.dtype
    return from_array(*to_array(value, None if dtype is None else as_dtype(dtype)), context, share=not copy)


def from_dlpack(source: Any) -> TensorHandle:
    """Takes a CPU tensor of another library, sharing its memory where the alignment allows."""
    return tensor(np.from_dlpack(source), copy=False)
