"""The library under test, as cases see it."""

import contextlib
import dataclasses
import functools
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cffi

from pytfc import _paths
from pytfc._binding import _cdef
from pytfc.errors import Code

# Calls whose result the caller does not own, and calls that take over their first argument.
_LENDERS = frozenset(
    {
        "TFE_OpGetContext",
        "TFE_OpGetFlatInput",
        "TF_AbstractTensorGetEagerTensor",
        "TF_ExecutionContextGetTFEContext",
        "TF_OutputListGet",
        "TF_TensorMaybeMove",
    }
)
_CONSUMERS = frozenset({"TF_CreateAbstractTensorFromEagerTensor", "TF_FinalizeFunction"})
# Text that the caller frees, so the pointer is given as it is.
_RAW_TEXT = frozenset(
    {"TF_FunctionDebugString", "TF_GetTempFileName", "TF_GraphDebugString", "TF_StringGetDataPointer"}
)


class Port(NamedTuple):
    """A TF_Output or TF_Input. It also passes for its operation, where a call wants one."""

    oper: Any
    slot: int = 0

    def at(self, slot: int) -> "Port":
        return Port(self.oper, slot)


class CallFailed(Exception):
    def __init__(self, function: str, code: int, message: str, result: Any) -> None:
        super().__init__(f"{function} gave {Code(code).name}: {message}")
        self.code = code
        self.message = message
        self.result = result


class MissingSymbol(Exception):
    pass


@dataclasses.dataclass
class Failure:
    """What a call that was expected to fail said and returned."""

    message: str = ""
    result: Any = None


class Api:
    """Calls the library by attribute, as in `c.TF_NewGraph()`, with these conveniences:

    - Leave out the status argument, and an error raises, or is checked by an enclosing `c.fails(...)`.
    - None is NULL and str is `char *`, both ways. Lists pass as arrays.
    - What a call returns is deleted when the case ends, newest first, unless the case deletes it.
    """

    def __init__(self, library: str) -> None:
        self.ffi: Any = cffi.FFI()
        self.ffi.cdef(_cdef.declarations(_paths.include_dir()) + "void free(void *);")
        self.path = library
        self.lib: Any = self.ffi.dlopen(library)
        self.free: Callable[[Any], None] = self.ffi.dlopen(
            "ucrtbase.dll" if sys.platform == "win32" else None
        ).free
        self.called: set[str] = set()
        self.seconds_in_calls = 0.0
        self._declared = frozenset(_cdef.function_names(_paths.include_dir()))
        self._status_type = self.ffi.typeof("TF_Status *")
        self._owned: list[Any] = []
        self._kept: list[Any] = []
        self._raised: list[BaseException] = []

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("TF"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def new(self, ctype: str, initial: Any = None) -> Any:
        """C memory that lasts until the process ends."""
        self._kept.append(self.ffi.new(ctype, initial))
        return self._kept[-1]

    def callback(self, ctype: str, function: Callable[..., Any]) -> Any:
        """An exception in `function` fails the case when it ends."""
        self._kept.append(
            self.ffi.callback(ctype, function, onerror=lambda _, error, __: self._raised.append(error))
        )
        return self._kept[-1]

    def own(self, pointer: Any) -> Any:
        """Has an object deleted when the case ends. Needed only for those that come back by out-parameter."""
        if pointer and self._deleter(pointer):
            self._owned.append(pointer)
        return pointer

    def disown(self, pointer: Any) -> Any:
        """For an object that the case hands over to the library, or leaves until the process ends."""
        if pointer in self._owned:
            self._owned.remove(pointer)
        return pointer

    def check_callbacks(self) -> None:
        if self._raised:
            raise self._raised[0]

    def delete_all(self) -> None:
        while self._owned:
            self._call(self._deleter(self._owned[-1]), self._owned[-1])

    @contextlib.contextmanager
    def fails(self, code: Code | None, text: str = "") -> Iterator[Failure]:
        """Expects a call to give `code` (None: any error), with `text` in its message."""
        failure = Failure()
        expected = code.name if code else "an error"
        try:
            yield failure
        except CallFailed as error:
            if code not in (None, error.code) or text not in error.message:
                raise AssertionError(f"expected {expected} {text!r}, but {error}") from error
            failure.message = error.message
            failure.result = error.result
        else:
            raise AssertionError(f"expected {expected}, but the calls succeeded")

    def _deleter(self, pointer: Any) -> str:
        kind = self.ffi.typeof(pointer).cname.replace("TSL_", "TF_")
        match = re.fullmatch(r"(?:struct )?(TFE_Monitoring|TF[EC]?_)(\w+) \*", kind)
        name = f"{match[1]}Delete{match[2]}" if match else ""
        return name if name in self._declared else ""

    def _symbol(self, name: str) -> Any:
        try:
            return getattr(self.lib, name)
        except AttributeError:
            raise MissingSymbol(name) from None

    def _to_c(self, value: Any, ctype: Any) -> Any:
        if value is None:
            return self.ffi.NULL
        if isinstance(value, str):
            value = value.encode()
        if isinstance(value, bytes) and ctype.kind == "pointer":
            return self.new("char[]", value)
        if isinstance(value, Port):
            return (
                value.oper or self.ffi.NULL
                if ctype.kind == "pointer"
                else [value.oper or self.ffi.NULL, value.slot]
            )
        if isinstance(value, list) and ctype.kind == "pointer":
            items = [self._to_c(item, ctype.item) for item in value]
            return self.new(self.ffi.getctype(ctype.item, "[]"), items)
        return value

    def _from_c(self, name: str, result: Any, ctype: Any) -> Any:
        if ctype.cname in ("TF_Output", "TF_Input"):
            return Port(result.oper, result.index)
        if ctype.kind != "pointer":
            return result
        if not result:
            return None
        if ctype.cname == "char *" and name not in _RAW_TEXT:
            return self.ffi.string(result).decode(errors="replace")
        return result if name in _LENDERS else self.own(result)

    def _call(self, name: str, *given: Any) -> Any:
        function = self._symbol(name)
        self.called.add(name)
        signature = self.ffi.typeof(function)
        arguments = list(given)
        status = None
        if len(given) == len(signature.args) - 1 and self._status_type in signature.args:
            status = self._symbol("TF_NewStatus")()
            arguments.insert(signature.args.index(self._status_type), status)
        if name in _CONSUMERS or (
            given and isinstance(given[0], self.ffi.CData) and self._deleter(given[0]) == name
        ):
            with contextlib.suppress(ValueError):
                self._owned.remove(given[0])
        converted = [self._to_c(*pair) for pair in zip(arguments, signature.args, strict=True)]
        start = time.perf_counter()
        result = function(*converted)
        self.seconds_in_calls += time.perf_counter() - start
        result = self._from_c(name, result, signature.result)
        if status is not None:
            code = self._symbol("TF_GetCode")(status)
            message = self.ffi.string(self._symbol("TF_Message")(status)).decode(errors="replace")
            self._symbol("TF_DeleteStatus")(status)
            if code != Code.OK:
                raise CallFailed(name, code, message, result)
        return result
