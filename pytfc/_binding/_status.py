"""Statuses and buffers, for programs that make raw calls."""

from pytfc._binding._calls import (
    Owner,
    buffer_bytes,
    buffer_of,
    c_text,
    empty_buffer,
    lib,
    new_status,
    raise_status,
    text,
)
from pytfc.errors import Code


class Status(Owner):
    """A `TF_Status`."""

    def __init__(self, code: int = Code.OK, message: str = "") -> None:
        self._pointer = new_status()
        self.set(code, message)

    @property
    def code(self) -> Code:
        return Code(lib.TF_GetCode(self.pointer))

    @property
    def message(self) -> str:
        status = self.pointer
        return text(lib.TF_Message(status))

    @property
    def ok(self) -> bool:
        return self.code is Code.OK

    def set(self, code: int, message: str = "") -> None:
        lib.TF_SetStatus(self.pointer, Code(code), c_text(message))

    def check(self) -> None:
        """Raises the exception of `pytfc.errors` for the code, unless it is OK."""
        if not self.ok:
            raise_status(self.pointer)

    def __repr__(self) -> str:
        return "<Status closed>" if self.closed else f"<Status {self.code.name} {self.message!r}>"


class Buffer(Owner):
    """A `TF_Buffer`: an empty one for a call to fill, or a copy of `data`. `bytes(buffer)` reads it."""

    def __init__(self, data: bytes | bytearray | memoryview | None = None) -> None:
        self._pointer = empty_buffer() if data is None else buffer_of(bytes(memoryview(data)))

    def __bytes__(self) -> bytes:
        return buffer_bytes(self.pointer)

    def __len__(self) -> int:
        return int(self.pointer.length)
