"""Running one op, or one function call, at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytfc._binding import _attrs
from pytfc._binding._arrays import to_array
from pytfc._binding._calls import NULL, Pointer, call, ffi, lib, own
from pytfc._binding._op_signature import OpSignature
from pytfc._binding._tensor import new_tensor
from pytfc._eager._context import Context
from pytfc._eager._scope import Scope
from pytfc._handle import TensorHandle, wrap

_MAX_CACHED_OPS = 4096


def new_op(context: Context, name: bytes, scope: Scope) -> Pointer:
    op = own(call(lib.TFE_NewOp, context.pointer, name), lib.TFE_DeleteOp)
    if scope.device:
        call(lib.TFE_OpSetDevice, op, scope.device)
    if scope.cancellation:
        call(lib.TFE_OpSetCancellationManager, op, scope.cancellation.pointer)
    return op


def prepared_op(context: Context, signature: OpSignature, attrs: dict[str, Any], scope: Scope) -> Pointer:
    """An op with its device and attrs set, from the context's cache. With neither, its key is its name."""
    attrs_key = None if scope.cancellation else _attrs.cache_key(attrs)
    key = (
        signature.name if attrs_key == () and not scope.device else (signature.name, scope.device, attrs_key)
    )
    op = context._ops.get(key)
    if op is not None:
        return op
    op = new_op(context, signature.c_name, scope)
    for name, value in attrs.items():
        kind = signature.attr_types[name]
        if kind == "tensor":
            call(lib.TFE_OpSetAttrTensor, op, name.encode(), new_tensor(*to_array(value), share=False))
        else:
            encoded = _attrs.encode(name, kind, value)
            call(lib.TFE_OpSetAttrValueProto, op, name.encode(), encoded, len(encoded))
    if attrs_key is not None:
        if len(context._ops) >= _MAX_CACHED_OPS:
            context._ops.clear()
        context._ops[key] = op
    return op


def run(
    context: Context, op: Pointer, inputs: Sequence[Any], list_lengths: list[int], num_outputs: int
) -> list[TensorHandle]:
    handles = [handle.pointer for handle in inputs]
    outputs = ffi.new("TFE_TensorHandle *[]", num_outputs)
    count = call(lib.TFC_OpRun, op, handles, len(handles), list_lengths or NULL, outputs, num_outputs)
    return [wrap(outputs[index], context) for index in range(count)]
