"""Statuses, buffers, the version, and NULL given to the deleters."""

import errno
import os
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import Context, Graph, buffer_bytes, new_handle, new_tensor
from pytfc.conformance.registry import case
from pytfc.errors import Code


@case()
def new_status_is_ok(c: Api) -> None:
    status = c.TF_NewStatus()
    assert (c.TF_GetCode(status), c.TF_Message(status)) == (Code.OK, "")


@case()
def keeps_every_code_and_copies_the_message(c: Api) -> None:
    status = c.TF_NewStatus()
    for code in list(Code)[1:]:
        text = c.new("char[]", "naïve".encode())
        c.TF_SetStatus(status, code, text)
        text[0] = b"X"
        assert (c.TF_GetCode(status), c.TF_Message(status)) == (code, "naïve")


@case()
def ok_drops_the_message(c: Api) -> None:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.INTERNAL, "old")
    c.TF_SetStatus(status, Code.OK, "ignored")
    assert (c.TF_GetCode(status), c.TF_Message(status)) == (Code.OK, "")


@case()
def long_message_is_not_cut(c: Api) -> None:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.UNKNOWN, "%s" * 50_000)
    assert c.TF_Message(status) == "%s" * 50_000


@case()
def takes_its_own_message(c: Api) -> None:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.UNKNOWN, "a message that is long enough to be on the heap")
    c.TF_SetStatus(status, Code.ABORTED, c.lib.TF_Message(status))
    assert c.TF_Message(status) == "a message that is long enough to be on the heap"


@case()
def internal_error(c: Api) -> None:
    with c.fails(Code.INTERNAL, "broken"):
        c.TF_MakeInternalErrorStatus("broken")


_ERRNO_CODES = {
    "ENOENT": Code.NOT_FOUND,
    "EEXIST": Code.ALREADY_EXISTS,
    "EACCES": Code.PERMISSION_DENIED,
    "EINVAL": Code.INVALID_ARGUMENT,
    "ENOSPC": Code.RESOURCE_EXHAUSTED,
    "ENOTEMPTY": Code.FAILED_PRECONDITION,
    "ETIMEDOUT": Code.DEADLINE_EXCEEDED,
    "ERANGE": Code.OUT_OF_RANGE,
    "ENOSYS": Code.UNIMPLEMENTED,
    "EAGAIN": Code.UNAVAILABLE,
    "ECANCELED": Code.CANCELLED,
}


@case()
def from_io_error(c: Api) -> None:
    for name, code in _ERRNO_CODES.items():
        if getattr(errno, name) == getattr(errno, f"WSA{name}", None):
            continue  # On Windows, Python has Winsock's number for it, and not C's.
        with c.fails(code, "some/file") as failure:
            c.TF_SetStatusFromIOError(getattr(errno, name), "some/file")
        assert os.strerror(getattr(errno, name)) in failure.message


def _payloads(c: Api, status: Any) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    visitor = c.callback(
        "TF_PayloadVisitor", lambda key, value, _: found.update({c.ffi.string(key): c.ffi.string(value)})
    )
    c.TF_ForEachPayload(status, visitor, None)
    return found


@case()
def payloads_replace_by_key(c: Api) -> None:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.CANCELLED, "stopped")
    for key, value in ("a", "1"), ("b", "2"), ("a", "3"):
        c.TF_SetPayload(status, key, value)
    assert _payloads(c, status) == {b"a": b"3", b"b": b"2"}
    c.TF_SetStatus(status, Code.ABORTED, "another")
    assert _payloads(c, status) == {}


@case()
def ok_takes_no_payload(c: Api) -> None:
    status = c.TF_NewStatus()
    c.TF_SetPayload(status, "a", "1")
    assert _payloads(c, status) == {}


def _stale(c: Api) -> Any:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.DATA_LOSS, "stale")
    return status


@case()
def success_clears_an_old_error(c: Api) -> None:
    context, statuses = Context(c), [_stale(c) for _ in range(6)]
    handle = c.TFE_NewTensorHandle(new_tensor(c, 1.0), statuses[0])
    c.TFE_TensorHandleNumDims(handle, statuses[1])
    c.TFE_TensorHandleResolve(handle, statuses[2])
    op = c.TFE_NewOp(context.pointer, "Neg", statuses[3])
    c.TFE_OpAddInput(op, handle, statuses[4])
    result = c.new("TFE_TensorHandle **")
    c.TFE_Execute(op, result, [1], statuses[5])
    c.own(result[0])
    assert [c.TF_GetCode(status) for status in statuses] == [Code.OK] * 6


@case(stock="leaves the old error")
def handle_queries_clear_an_old_error(c: Api) -> None:
    handle = new_handle(c, 1.0)
    for call in c.TFE_TensorHandleDeviceName, c.TFE_TensorHandleCopySharingTensor:
        status = _stale(c)
        call(handle, status)
        assert c.TF_GetCode(status) == Code.OK


@case(stock="leaves the old error")
def shape_queries_clear_an_old_error(c: Api) -> None:
    graph, first, second = Graph(c), _stale(c), _stale(c)
    x = graph.const([1.0])
    c.TF_GraphGetTensorNumDims(graph.pointer, x, first)
    c.TF_GraphGetTensorShape(graph.pointer, x, [0], 1, second)
    assert (c.TF_GetCode(first), c.TF_GetCode(second)) == (Code.OK, Code.OK)


@case()
def version(c: Api) -> None:
    assert c.TF_Version().startswith("2.")


@case()
def new_buffer_is_empty(c: Api) -> None:
    buffer = c.TF_NewBuffer()
    assert (bool(buffer.data), buffer.length, bool(buffer.data_deallocator)) == (False, 0, False)


@case()
def buffer_copies_its_string(c: Api) -> None:
    text = c.new("char[]", b"a\0b")
    buffer = c.TF_NewBufferFromString(text, 3)
    text[0] = b"X"
    assert buffer_bytes(c, buffer) == b"a\0b"
    copy = c.TF_GetBuffer(buffer)
    assert (copy.data, copy.length) == (buffer.data, 3)


@case()
def buffer_calls_the_callers_deallocator(c: Api) -> None:
    freed = []
    buffer, data = c.TF_NewBuffer(), c.new("char[]", 5)
    buffer.data, buffer.length = data, 5
    buffer.data_deallocator = c.callback("void(void *, size_t)", lambda *arguments: freed.append(arguments))
    c.TF_DeleteBuffer(buffer)
    assert freed == [(data, 5)]


@case()
def buffer_without_deallocator_leaves_the_data(c: Api) -> None:
    buffer, data = c.TF_NewBuffer(), c.new("char[]", b"mine")
    buffer.data, buffer.length = data + 1, 3
    c.TF_DeleteBuffer(buffer)
    assert c.ffi.string(data) == b"mine"


@case(
    each=[
        "TF_DeleteStatus",
        "TF_DeleteBuffer",
        "TF_DeleteTensor",
        "TF_DeleteGraph",
        "TF_DeleteSessionOptions",
        "TF_DeleteFunction",
        "TF_DeleteImportGraphDefOptions",
        "TF_DeleteImportGraphDefResults",
        "TF_DeleteDeviceList",
        "TF_DeleteApiDefMap",
        "TF_DeletePRunHandle",
        "TF_DeleteCheckpointReader",
        "TF_DeleteShapeAndTypeList",
        "TFE_DeleteContextOptions",
        "TFE_DeleteContext",
        "TFE_DeleteOp",
        "TFE_DeleteTensorHandle",
        "TFE_DeleteTensorDebugInfo",
        "TFE_DeleteExecutor",
        "TFE_DeleteCancellationManager",
    ]
)
def deleting_null_does_not_crash(c: Api, deleter: str) -> None:
    assert getattr(c, deleter)(None) is None


@case(each=["TF_DeleteSession", "TF_DeleteDeprecatedSession"])
def deleting_a_null_session_succeeds(c: Api, deleter: str) -> None:
    status = _stale(c)
    getattr(c, deleter)(None, status)
    assert c.TF_GetCode(status) == Code.OK
