"""The raw binding, and the two things that every class builds on: checked calls and ownership."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from pytfc import _paths, errors

try:
    from pytfc import _capi
except ImportError as error:
    raise ImportError(f"pytfc is not built: run `make build`, or `pip install .` ({error})") from None

ffi, lib = _capi.ffi, _capi.lib
lib.pytfc_add_helpers()
_capi.bind(_paths.core_library())

NULL = ffi.NULL
Pointer = Any
_Owner = TypeVar("_Owner", bound="Owner")


def own(pointer: Pointer, delete: Callable[[Pointer], None]) -> Pointer:
    """The same pointer, deleted when its last reference goes. A call in progress holds one."""
    if not pointer:
        raise MemoryError
    # The cycle collector would finalize it while other finalizers of the cycle can still reach it.
    return _capi.untracked(ffi.gc(pointer, delete))


def text(characters: Pointer) -> str:
    result: str = ffi.string(characters).decode(errors="replace")
    return result


def c_text(value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"Expected a str, but got {value!r}")
    if "\0" in value:
        raise ValueError(f"{value!r} holds a NUL character")
    return value.encode(errors="surrogateescape")


def c_path(path: str | os.PathLike[str]) -> bytes:
    return c_text(os.fsdecode(path))


def milliseconds(timeout: float | None) -> int:
    """A timeout in seconds as the C API takes it, where 0 means none."""
    if timeout is None:
        return 0
    if not timeout > 0:
        raise ValueError(f"A timeout is a positive number of seconds, or None, but got {timeout!r}")
    return math.ceil(min(timeout, 1e9) * 1000)


# A call takes one out while it runs, so neither threads nor finalizers ever share a status.
spare_statuses: list[Pointer] = []


# The latest exceptions of callbacks, by the message of the status that each became.
callback_errors: dict[str, BaseException] = {}


def new_status() -> Pointer:
    return own(lib.TF_NewStatus(), lib.TF_DeleteStatus)


def raise_status(status: Pointer) -> NoReturn:
    message = text(lib.TF_Message(status))
    for known in list(callback_errors):
        if known in message and (original := callback_errors.pop(known, None)):
            raise original
    raise errors.from_code(lib.TF_GetCode(status), message)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function whose last parameter is a status, and raises its error."""
    try:
        status = spare_statuses.pop()
    except IndexError:
        status = new_status()
    result = function(*arguments, status)
    if lib.TF_GetCode(status):
        raise_status(status)
    spare_statuses.append(status)
    return result


def buffer_of(data: bytes) -> Pointer:
    return own(lib.TF_NewBufferFromString(data, len(data)), lib.TF_DeleteBuffer)


def empty_buffer() -> Pointer:
    return own(lib.TF_NewBuffer(), lib.TF_DeleteBuffer)


def buffer_bytes(buffer: Pointer) -> bytes:
    return bytes(ffi.buffer(buffer.data, buffer.length)) if buffer.length else b""


def call_for_bytes(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Calls a function whose last parameters are a buffer to fill and a status."""
    buffer = empty_buffer()
    call(function, *arguments, buffer)
    return buffer_bytes(buffer)


def device_names(new_list: Pointer) -> list[str]:
    devices = own(new_list, lib.TF_DeleteDeviceList)
    return [text(call(lib.TF_DeviceListName, devices, i)) for i in range(lib.TF_DeviceListCount(devices))]


class Owner:
    """Owns a C object, until `close()`, the end of a `with` block, or the loss of its last reference."""

    __slots__ = ("__weakref__", "_pointer")
    _pointer: Pointer

    @property
    def pointer(self) -> Pointer:
        """The C object, for calls through `pytfc.lib`. It is not deleted while this value is held."""
        pointer = self._pointer
        if pointer is None:
            raise errors.ClosedError(f"This {type(self).__name__} is closed")
        return pointer

    @property
    def closed(self) -> bool:
        return self._pointer is None

    def close(self) -> None:
        """Lets the C object go. A call that another thread has begun keeps it until the call ends."""
        self._pointer = None

    def __enter__(self: _Owner) -> _Owner:
        self.pointer  # noqa: B018 (raises if closed)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"A {type(self).__name__} cannot be copied or pickled")
