"""Custom devices, and the parallel device."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from pytfc import ops
from pytfc._binding import _attrs, _proto
from pytfc._binding._arrays import TypeLike
from pytfc._binding._callbacks import RELEASE, borrowed, callback, lend
from pytfc._binding._calls import NULL, Pointer, c_text, call, call_for_bytes, ffi, lib, own, text
from pytfc._cluster._reductions import reduction_ops
from pytfc._eager import _scope
from pytfc._eager._context import Context, default_context
from pytfc._eager._value import TensorLike, Value
from pytfc._handle import TensorHandle, tensor, wrap
from pytfc._variable import Variable
from pytfc.dtypes import as_dtype
from pytfc.errors import ClosedError, InvalidArgumentError

_VERSION = 4
_numbers = itertools.count()
# Collective groups are numbered from here, out of the way of the numbers that programs choose.
_FIRST_GROUP_KEY = 1 << 30
_Device = TypeVar("_Device", bound="Device")


class Device:
    """A `with` block places its ops on the device. The device itself lasts as long as its context."""

    name: str

    def _choose_name(self, name: str | None, kind: str, context: Context | None) -> Context:
        name = name or f"{kind}:{next(_numbers)}"
        self.name = name if name.startswith("/") else f"/job:localhost/replica:0/task:0/device:{name}"
        context = context or _scope.current().context or default_context()
        # The context holds the device, and must not be kept from being collected in turn.
        self._context = weakref.ref(context)
        return context

    @property
    def context(self) -> Context:
        context = self._context()
        if context is None:
            raise ClosedError(f"The context of {self.name} is gone")
        return context

    def __enter__(self: _Device) -> _Device:
        _scope.enter({"device": c_text(self.name), "context": self.context})
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.leave()

    def _handle(self, value: TensorLike) -> TensorHandle:
        with _scope.changed(graph=None, device=b""):
            value = value.read() if isinstance(value, Variable) else value
        return value if isinstance(value, TensorHandle) else tensor(value, context=self.context)

    def _shared(self, handle: Pointer) -> TensorHandle:
        return wrap(call(lib.TFE_TensorHandleCopySharingTensor, handle), self.context)


class DeviceOp:
    """An op, or a call of a function, that a custom device is to execute."""

    def __init__(self, device: Device, op: Pointer, max_outputs: int) -> None:
        self._device = device
        self._op = op
        self._max_outputs = max_outputs
        self._cancellation = _scope.current().cancellation
        self.name = text(call(lib.TFE_OpGetName, op))
        count = call(lib.TFE_OpGetFlatInputCount, op)
        self.inputs = [device._shared(call(lib.TFE_OpGetFlatInput, op, index)) for index in range(count)]
        """With lists laid flat. They may be on any device."""

    def _c_attrs(self) -> Pointer:
        if self._op is None:
            raise ClosedError("An op can be used only while its device executes it")
        return lib.TFE_OpGetAttrs(self._op)

    @property
    def attrs(self) -> dict[str, Any]:
        """Those that were set, or follow from the inputs."""
        message = _proto.decode("NameAttrList", call_for_bytes(lib.TFE_OpAttrsSerialize, self._c_attrs()))
        return {name: _attrs.from_message(value or {}) for name, value in message.get("attr", {}).items()}

    def run(self, inputs: Sequence[TensorLike], device: str = "") -> list[TensorHandle]:
        """Runs the same op on other inputs, and on another device."""
        attrs = self._c_attrs()
        context = self._device.context
        op = own(call(lib.TFE_NewOp, context.pointer, c_text(self.name)), lib.TFE_DeleteOp)
        lib.TFE_OpAddAttrs(op, attrs)
        with _scope.device(device):
            call(lib.TFE_OpSetDevice, op, _scope.current().device)
        if self._cancellation:
            call(lib.TFE_OpSetCancellationManager, op, self._cancellation.pointer)
        for value in inputs:
            call(lib.TFE_OpAddInput, op, self._device._handle(value).pointer)
        outputs = ffi.new("TFE_TensorHandle *[]", self._max_outputs)
        count = ffi.new("int *", self._max_outputs)
        call(lib.TFE_Execute, op, outputs, count)
        return [wrap(outputs[index], context) for index in range(count[0])]


class _Wrapped(NamedTuple):
    value: Any
    shape: tuple[int, ...] | None
    """None stands for the value's own."""

    def dims(self) -> tuple[int, ...]:
        return tuple(self.value.shape) if self.shape is None else self.shape


def _summarize(loan: Pointer) -> Pointer:
    summary = repr(borrowed(loan).value).encode(errors="replace")
    return lib.TF_NewBufferFromString(summary, len(summary))


@functools.cache
def _handle_methods() -> dict[str, Any]:
    types = {name: field.type for name, field in ffi.typeof("TFE_CustomDeviceTensorHandle").fields}
    return {
        "version": _VERSION,
        "num_dims": callback(types["num_dims"], lambda loan: len(borrowed(loan).dims()), -1),
        "dim": callback(types["dim"], lambda loan, axis: int(borrowed(loan).dims()[axis]), -1),
        "deallocator": RELEASE,
        "summarize": callback(types["summarize"], _summarize, NULL),
    }


class CustomDevice(Device):
    """Takes over the ops that are placed on it, and the unplaced ones that have an input on it.

    As it stands, it runs each op on the CPU and wraps the results. Override `execute` to do otherwise, and
    the two copy methods if what it wraps is not a tensor. `name` is a full one, or such as "LOG:0".
    """

    def __init__(self, name: str | None = None, *, context: Context | None = None) -> None:
        pointer = self._choose_name(name, "CUSTOM", context).pointer
        c_name = c_text(self.name)
        functions = ffi.new("TFE_CustomDevice *", _device_functions())
        call(lib.TFE_RegisterCustomDevice, pointer, functions[0], c_name, lend(self))

    def wrap(
        self, value: Any, dtype: TypeLike | None = None, shape: Sequence[int] | None = None
    ) -> TensorHandle:
        """A tensor on this device that holds any object, whose own `dtype` and `shape` are the defaults."""
        context, dtype = self.context, as_dtype(value.dtype if dtype is None else dtype)
        arguments = context.pointer, c_text(self.name), dtype
        held = _Wrapped(value, None if shape is None else tuple(shape))
        methods = ffi.new("TFE_CustomDeviceTensorHandle *", _handle_methods())
        return wrap(call(lib.TFE_NewCustomDeviceTensorHandle, *arguments, lend(held), methods[0]), context)

    def unwrap(self, handle: TensorHandle) -> Any:
        """What a tensor on this device holds. A tensor on another device is given back."""
        if handle.device != self.name or handle.context is not self.context:
            return handle
        return borrowed(call(lib.TFE_TensorHandleDevicePointer, handle.pointer)).value

    def execute(self, op: DeviceOp) -> Sequence[TensorLike]:
        return [self.wrap(result) for result in op.run([self.unwrap(handle) for handle in op.inputs])]

    def copy_to_device(self, handle: TensorHandle) -> TensorHandle:
        return self.wrap(self.unwrap(handle))

    def copy_from_device(self, handle: TensorHandle, device: str) -> TensorLike:
        return self._handle(self.unwrap(handle)).to_device(device)


def _new_reference(handle: TensorHandle) -> Pointer:
    return call(lib.TFE_TensorHandleCopySharingTensor, handle.pointer)


def _execute(c_op: Pointer, count: Pointer, outputs: Pointer, device: CustomDevice) -> None:
    op = DeviceOp(device, c_op, count[0])
    try:
        with _scope.at_top(device.context):
            results = [device._handle(result).copy_sharing_tensor() for result in device.execute(op)]
    finally:
        op._op = None
    if len(results) > count[0]:
        raise InvalidArgumentError(
            f"{device.name} gave {len(results)} results for {op.name}, but {count[0]} fit"
        )
    count[0] = len(results)
    outputs[0 : len(results)] = [_new_reference(result) for result in results]


def _copy(handle: Pointer, target: str | None, device: CustomDevice) -> Pointer:
    with _scope.at_top(device.context):
        given = device._shared(handle)
        copy = device.copy_to_device(given) if target is None else device.copy_from_device(given, target)
        return _new_reference(device._handle(copy))


def _member(name: str, function: Callable[..., Any], failure: Any) -> Pointer:
    """`function` gets the device in place of its loan, which comes last."""
    c_type = dict(ffi.typeof("TFE_CustomDevice").fields)[name].type
    return callback(c_type, lambda *arguments: function(*arguments[:-1], borrowed(arguments[-1])), failure)


@functools.cache
def _device_functions() -> dict[str, Any]:
    functions: dict[str, tuple[Callable[..., Any], Any]] = {
        "execute": (_execute, None),
        "copy_tensor_to_device": (lambda _, handle, device: _copy(handle, None, device), NULL),
        "copy_tensor_from_device": (lambda _, handle, to, device: _copy(handle, text(to), device), NULL),
    }
    members = {name: _member(name, *function) for name, function in functions.items()}
    return {"version": _VERSION, "delete_device": RELEASE, **members}


class ParallelDevice(Device):
    """Runs each op on all of its components at once. A tensor from elsewhere goes to each of them.

    `components` are names such as "CPU:1"; the default is every device of the context.
    """

    def __init__(
        self,
        components: Sequence[str] | None = None,
        *,
        name: str | None = None,
        context: Context | None = None,
    ) -> None:
        context = self._choose_name(name, "PARALLEL", context)
        if isinstance(components, str):
            raise TypeError("components is a list of device names")
        given = context.devices if components is None else components
        self.components = [name if name.startswith("/") else f"/device:{name}" for name in given]
        names = [ffi.new("char[]", c_text(name)) for name in self.components]
        call(lib.TFC_RegisterParallelDevice, context.pointer, c_text(self.name), names, len(names))
        self._group_key = _FIRST_GROUP_KEY + next(_numbers)
        self._instance_keys = itertools.count()

    def pack(self, values: Sequence[TensorLike]) -> TensorHandle:
        """One tensor, from a value for each component."""
        handles = [self._handle(value).pointer for value in values]
        context = self.context
        return wrap(
            call(lib.TFC_ParallelPack, context.pointer, c_text(self.name), handles, len(handles)), context
        )

    def unpack(self, value: TensorLike) -> list[TensorHandle]:
        """The value on each component, of a tensor or a variable."""
        handle = self._handle(value)
        parts = ffi.new("TFE_TensorHandle *[]", len(self.components))
        if handle.device != self.name:
            handle = self.pack([handle] * len(parts))
        call(lib.TFC_ParallelUnpack, handle.pointer, parts, len(parts))
        return [wrap(part, self.context) for part in parts]

    def all_reduce(self, value: TensorLike, reduction: str = "sum") -> Value:
        """Gives each component the "sum", "mean", "product", "min" or "max" of them all."""
        merge, final = reduction_ops(reduction)
        keys = len(self.components), self._group_key, next(self._instance_keys) % _FIRST_GROUP_KEY
        with contextlib.nullcontext() if _scope.current().graph else self:
            return ops.CollectiveReduceV2(value, *keys, [], merge_op=merge, final_op=final)
