"""Seeded calls of any op, guessed from its signature. Most are invalid; a reference library tells which."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pytfc._binding import _proto
from pytfc._binding._op_signature import Argument, OpSignature
from pytfc.dtypes import DType

_USUAL_TYPES = [DType.float32, DType.float64, DType.int32, DType.int64, DType.uint8, DType.complex64]
_USUAL_TYPES += [DType.bool_, DType.string]
_SHAPES = [
    (),
    (1,),
    (2,),
    (3,),
    (4,),
    (2, 2),
    (3, 3),
    (2, 3),
    (3, 2),
    (2, 4, 4),
    (1, 4, 4, 3),
    (2, 2, 2, 2),
    (1, 2, 2, 2, 2),
]
_INDEX_SHAPES = [(), (), (), (1,), (2,), (2,), (3,), (2, 2), (2, 1)]
_WORDS = [b"", b"a", b"12", b"One two", b"a,b", "é".encode()]


class Call(NamedTuple):
    inputs: list[Any]
    """An array for each argument, or a tuple of them for a list."""
    attrs: dict[str, Any]

    def __str__(self) -> str:
        inputs = [repr(value).replace("\n", "").replace(" ", "") for value in self.inputs]
        return ", ".join([*inputs, *(f"{name}={value!r}" for name, value in self.attrs.items())])


def is_comparable(op_def: _proto.Message) -> bool:
    """Whether its results depend on plain inputs alone."""
    signature = OpSignature(op_def)
    arguments = [*signature.inputs, *signature.outputs]
    has_handles = any(a.is_ref or a.type in (DType.resource, DType.variant) for a in arguments)
    is_plain = not (signature.is_stateful or signature.function_attrs or has_handles)
    return is_plain and bool(signature.inputs and signature.outputs) and signature.name[0] != "_"


class _Guesser:
    def __init__(self, op_def: _proto.Message) -> None:
        self.signature = OpSignature(op_def)
        self.attr_defs = {a["name"]: a for a in op_def.get("attr", ())}
        self.random = np.random.default_rng(zlib.crc32(self.signature.c_name))

    def pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self.random.integers(len(choices)))]

    def dtype(self, attr: str) -> DType:
        allowed = self.signature.allowed_types[attr] or _USUAL_TYPES
        result: DType = self.pick([dtype for dtype in _USUAL_TYPES if dtype in allowed] or _USUAL_TYPES)
        return result

    def array(self, dtype: DType, shape: tuple[int, ...]) -> Any:
        if dtype is DType.string:
            return np.array(_WORDS, object)[self.random.integers(len(_WORDS), size=shape), ...]
        if not dtype.has_gradient:
            return np.array(self.random.integers(0, 4, shape), dtype.dtype)
        real, imaginary = self.random.uniform(self.pick([-2, 0.1]), 2, (2, *shape))
        return np.array(real + 1j * imaginary if dtype.is_complex else real, dtype.dtype)

    def attr(self, name: str) -> Any:
        kind = self.signature.attr_types[name]
        allowed = self.attr_defs[name].get("allowed_values", {})
        choices: dict[str, Sequence[Any]] = {
            "bool": [False, True],
            "int": [1, 2, 0],
            "float": [0.5, 2.0],
            "string": allowed.get("list", {}).get("s") or _WORDS,
            "shape": [{"shape": _proto.shape_message(None)}],
            "list(int)": [[1, 1, 1, 1], [1, 2, 2, 1], [1] * 5],
            "list(float)": [[0.0, 1.0]],
        }
        return self.dtype(name) if kind == "type" else self.pick(choices.get(kind, [[]]))

    def call(self) -> Call:
        signature = self.signature
        shape = self.pick(_SHAPES)
        types = {name: self.dtype(name) for name, kind in signature.attr_types.items() if "type" in kind}

        def value(argument: Argument) -> Any:
            dtype = types.get(argument.type_attr or argument.type_list_attr) or DType(argument.type)
            is_index = dtype.is_integer and argument.type_attr != "T"
            others = (
                _INDEX_SHAPES if is_index else [shape] * 12 + [(), (), shape[-1:], shape[-1:], *_SHAPES[3:7]]
            )
            return self.array(dtype, self.pick(others))

        inputs = [(value(a), value(a)) if a.is_list else value(a) for a in signature.inputs]
        # An attr with a default keeps it, unless it is a flag.
        names = [
            n
            for n in signature.settable_attrs()
            if n not in signature.defaults or signature.attr_types[n] == "bool"
        ]
        return Call(inputs, {name: self.attr(name) for name in names})


def guess_calls(op_def: _proto.Message, count: int) -> list[Call]:
    guesser = _Guesser(op_def)
    return [guesser.call() for _ in range(count)]
