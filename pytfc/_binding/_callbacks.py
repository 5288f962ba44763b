"""Python code that the library calls. An exception becomes a status, and then reaches a Python caller."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytfc import _capi
from pytfc._binding._calls import Pointer, buffer_of, callback_errors, ffi, lib
from pytfc.errors import Code, Error

RELEASE = ffi.addressof(lib, "pytfc_release")
_MAX_KEPT_ERRORS = 8
_CODES: dict[type[BaseException], Code] = {
    FileNotFoundError: Code.NOT_FOUND,
    FileExistsError: Code.ALREADY_EXISTS,
    PermissionError: Code.PERMISSION_DENIED,
    IsADirectoryError: Code.FAILED_PRECONDITION,
    NotADirectoryError: Code.FAILED_PRECONDITION,
    NotImplementedError: Code.UNIMPLEMENTED,
    MemoryError: Code.RESOURCE_EXHAUSTED,
    KeyboardInterrupt: Code.CANCELLED,
    ValueError: Code.INVALID_ARGUMENT,
    TypeError: Code.INVALID_ARGUMENT,
}


def lend(value: object) -> Pointer:
    """A `void *` that keeps `value` alive, until the library passes it to RELEASE."""
    return ffi.cast("void *", _capi.lend(value))


def borrowed(loan: Pointer) -> Any:
    return _capi.borrowed(int(ffi.cast("uintptr_t", loan)))


def fill(buffer: Pointer, data: bytes) -> None:
    """Puts a copy of `data` into an empty TF_Buffer."""
    source = buffer_of(data)
    buffer[0] = source[0]
    source.data_deallocator = ffi.NULL


def report(status: Pointer, error: BaseException) -> None:
    message = f"{type(error).__name__}: {error}".replace("\0", "").encode(errors="replace")
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), Code.UNKNOWN)
    lib.TF_SetStatus(status, error.code if isinstance(error, Error) else code, message)
    callback_errors[message.decode()] = error
    for oldest in list(callback_errors)[:-_MAX_KEPT_ERRORS]:
        callback_errors.pop(oldest, None)


def callback(c_type: Any, function: Callable[..., Any], failure: Any = None) -> Pointer:
    """For a C function with a status among its parameters, which `function` does not take."""
    c_type = ffi.typeof(c_type) if isinstance(c_type, str) else c_type
    position = c_type.args.index(ffi.typeof("TF_Status *"))

    def guarded(*arguments: Any) -> Any:
        try:
            lib.TF_SetStatus(arguments[position], Code.OK, b"")
            return function(*arguments[:position], *arguments[position + 1 :])
        except BaseException as error:
            report(arguments[position], error)
            return failure

    return ffi.callback(c_type, guarded)
