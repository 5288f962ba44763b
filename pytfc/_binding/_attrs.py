"""Python values as the attrs of an op, and back."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc._eager._spec import as_shape
from pytfc.dtypes import DType, as_dtype


def _string(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _int(value: int) -> int:
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError("it does not fit in 64 bits")
    return operator.index(value)


def _float(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value * 1.0))


def _bool(value: bool) -> bool:
    if value not in (True, False):
        raise TypeError("it is neither True nor False")
    return bool(value)


def _function_name(value: Any) -> _proto.Message:
    return {"name": _string(getattr(value, "name", value))}


# The field of AttrValue for each kind of attr, and how a value becomes that field.
_KINDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "string": ("s", _string),
    "int": ("i", _int),
    "float": ("f", _float),
    "bool": ("b", _bool),
    "type": ("type", as_dtype),
    "shape": ("shape", lambda value: _proto.shape_message(as_shape(value))),
    "func": ("func", _function_name),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "type": DType,
    "shape": _proto.shape_from_message,
    "func": operator.itemgetter("name"),
}


def encode(name: str, kind: str, value: Any) -> bytes:
    """A serialized AttrValue, for any kind but tensors."""
    field, convert = _KINDS[kind.removeprefix("list(").removesuffix(")")]
    try:
        if not kind.startswith("list("):
            return _proto.encode("AttrValue", {field: convert(value)})
        if isinstance(value, str | bytes):
            raise TypeError("it is not a list")
        return _proto.encode("AttrValue", {"list": {field: [convert(item) for item in value]}})
    except (TypeError, ValueError) as error:
        raise TypeError(f"The attr {name} is of kind {kind}, but got {value!r:.60}: {error}") from None


def from_message(message: _proto.Message) -> Any:
    """The value of a decoded AttrValue that holds no tensor."""
    for field, value in message.get("list", message).items():
        read = _READERS.get(field, lambda same: same)
        return [read(item) for item in value] if "list" in message else read(value)
    return []


def cache_key(attrs: dict[str, Any]) -> tuple[Any, ...] | None:
    """Equal for attrs that are equal and plain; None for any others."""
    key: list[object] = []
    for name, value in attrs.items():
        if type(value) is int or type(value) is DType:
            key.append((name, value))
            continue
        items = tuple(value) if type(value) in (list, tuple) else (value,)
        if not all(type(item) in (int, bool, float, str, bytes, DType, type) for item in items):
            return None
        # repr() keeps apart what == does not: 1 and 1.0, 0.0 and -0.0.
        key.append((name, repr(value)))
    return tuple(key)
