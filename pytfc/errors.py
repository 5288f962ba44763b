"""An exception for each status code of the C API."""

import enum
from typing import ClassVar


class Code(enum.IntEnum):
    """The values of `TF_Code`."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """The base of every error that has a status code."""

    code: ClassVar[Code] = Code.UNKNOWN

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(Error):
    """The work was cancelled, or its session was closed."""

    code = Code.CANCELLED


class UnknownError(Error):
    """An error that fits no other code."""

    code = Code.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong whatever the state: a shape, a type, a name, a file's contents."""

    code = Code.INVALID_ARGUMENT


class DeadlineExceededError(Error):
    """A timeout passed."""

    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error):
    """A file, op, kernel, attr or resource does not exist."""

    code = Code.NOT_FOUND


class AlreadyExistsError(Error):
    """The thing to be created exists."""

    code = Code.ALREADY_EXISTS


class PermissionDeniedError(Error):
    """The operation is not allowed."""

    code = Code.PERMISSION_DENIED


class ResourceExhaustedError(Error):
    """Memory, disk space or another limit ran out."""

    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    """The state is wrong for the call, as with a variable that has no value yet."""

    code = Code.FAILED_PRECONDITION


class AbortedError(Error):
    """The operation gave way to another."""

    code = Code.ABORTED


class OutOfRangeError(Error):
    """A read went past the end."""

    code = Code.OUT_OF_RANGE


class UnimplementedError(Error):
    """The library lacks this feature."""

    code = Code.UNIMPLEMENTED


class InternalError(Error):
    """One of the library's own invariants broke."""

    code = Code.INTERNAL


class UnavailableError(Error):
    """A peer cannot be reached, maybe only for now."""

    code = Code.UNAVAILABLE


class DataLossError(Error):
    """Stored data is cut short or corrupt."""

    code = Code.DATA_LOSS


class UnauthenticatedError(Error):
    """Credentials are missing or invalid."""

    code = Code.UNAUTHENTICATED


class ClosedError(FailedPreconditionError, ValueError):
    """An object was used after `close()`."""


_BY_CODE = {int(kind.code): kind for kind in Error.__subclasses__()}


def from_code(code: int, message: str) -> Error:
    """The exception for a status code other than OK."""
    return _BY_CODE.get(code, UnknownError)(message)
