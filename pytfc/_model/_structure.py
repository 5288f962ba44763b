"""The nested arguments and results of saved functions, which a model holds as StructuredValue messages."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc._binding._calls import buffer_of, call, lib
from pytfc._binding._tensor import new_tensor, tensor_array
from pytfc._eager._value import Value
from pytfc.dtypes import DType


@dataclasses.dataclass(frozen=True)
class Slot:
    """Where a tensor goes, by its place among the inputs or outputs of the trace."""

    index: int


def _field(entry: _proto.Message, slots: Iterator[int]) -> tuple[str, Any]:
    return entry.get("key", ""), _from_message(entry.get("value", {}), slots)


def _from_message(message: _proto.Message, slots: Iterator[int]) -> Any:
    value: Any
    kind, value = next(iter(message.items()), ("none", b""))
    match kind:
        case "none":
            return None
        case "tensor_spec" | "bounded_spec" | "type_spec":
            return Slot(next(slots))
        case "zigzag":
            return (value % 2**64 >> 1) ^ -(value & 1)
        case "shape":
            return _proto.shape_from_message(value)
        case "dtype":
            return DType(value)
        case "tensor" | "array":
            tensor = new_tensor(np.zeros(0, np.float32), DType.float32, share=False)
            call(lib.TF_TensorFromProto, buffer_of(value), tensor)
            return tensor_array(tensor)
        case "list" | "tuple":
            items = [_from_message(item, slots) for item in value.get("values", ())]
            return items if kind == "list" else tuple(items)
        case "dict":
            entries = sorted(value.get("fields", ()), key=lambda entry: entry.get("key", ""))
            return dict(_field(entry, slots) for entry in entries)
        case "named_tuple":
            fields = dict(_field(entry, slots) for entry in value.get("values", ()))
            name = value.get("name", "")
            make: Any = collections.namedtuple
            return make(name if name.isidentifier() else "Fields", fields, rename=True)(*fields.values())
    return value


def decode(data: bytes) -> Any:
    """Python values, with a `Slot` for each tensor."""
    return _from_message(_proto.decode("StructuredValue", data), itertools.count())


def fill(structure: Any, tensors: Sequence[Any]) -> Any:
    if isinstance(structure, Slot):
        return tensors[structure.index]
    if isinstance(structure, dict):
        return {key: fill(item, tensors) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        items = [fill(item, tensors) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    return structure


def match(expected: Any, given: Any, found: dict[int, Any]) -> bool:
    """Whether `given` has that form and those constants. `found` gets what stands at each slot."""
    if isinstance(expected, Slot):
        found[expected.index] = given
        return given is not None and not isinstance(given, Mapping)
    if isinstance(expected, dict):
        is_alike = isinstance(given, Mapping) and given.keys() == expected.keys()
        return is_alike and all(match(item, given[key], found) for key, item in expected.items())
    if isinstance(expected, list | tuple):
        is_alike = isinstance(given, list | tuple) and len(given) == len(expected)
        return is_alike and all(
            match(item, other, found) for item, other in zip(expected, given, strict=True)
        )
    if isinstance(expected, np.ndarray):
        return not isinstance(given, Value) and np.array_equal(given, expected)
    if isinstance(given, Value | np.ndarray):
        return False
    return bool((given.decode(errors="replace") if isinstance(given, bytes) else given) == expected)


@dataclasses.dataclass
class Parameters:
    names: list[str]
    """Of those that may be given by position."""
    defaults: dict[str, Any]

    @classmethod
    def decode(cls, function_spec: bytes) -> Parameters:
        message = _proto.decode("FunctionSpec", function_spec)
        spec = _from_message(message.get("fullargspec", {}), itertools.count())
        names = list(getattr(spec, "args", None) or ())
        defaults = dict(zip(reversed(names), reversed(getattr(spec, "defaults", None) or ()), strict=False))
        has_self = message.get("is_method") or names[:1] == ["self"]
        return cls(names[1:] if has_self else names, defaults | (getattr(spec, "kwonlydefaults", None) or {}))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Any, Any] | None:
        """By name, or by position where there is none. None if one is given twice."""
        given = dict(zip(itertools.chain(self.names, itertools.count()), args, strict=False))
        return None if given.keys() & kwargs.keys() else self.defaults | given | dict(kwargs)
