"""How an op's definition becomes a Python signature. Needs no C library, since the build uses it too."""

import keyword
from collections.abc import Iterable
from typing import Any, NamedTuple

from pytfc._binding._proto import Message

_ATTR_ANNOTATIONS = {
    "bool": "bool",
    "float": "float",
    "func": "_Function",
    "int": "int",
    "shape": "_Shape",
    "string": "str | bytes",
    "tensor": "_TensorLike",
    "type": "_Type",
}

_STUB_HEADER = """\
# Written by build.py from the library's op list.
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from pytfc._binding._arrays import TypeLike as _Type
from pytfc._graph._function import Function as _Function
from pytfc._eager._value import TensorLike as _TensorLike
from pytfc._eager._value import Value as _Value

_Shape = _Sequence[int | None] | None

"""


class Argument(NamedTuple):
    """An input or output of an op. Its type is fixed, or comes from one of the attrs that it names."""

    name: str
    type: int = 0
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


class OpSignature:
    def __init__(self, op_def: Message) -> None:
        self.name: str = op_def["name"]
        self.c_name = self.name.encode()
        self.inputs = [Argument(**argument) for argument in op_def.get("input_arg", ())]
        self.outputs = [Argument(**argument) for argument in op_def.get("output_arg", ())]
        attrs = op_def.get("attr", ())
        self.attr_types: dict[str, str] = {attr["name"]: attr["type"] for attr in attrs}
        self.defaults: dict[str, Any] = {
            attr["name"]: attr["default_value"] for attr in attrs if "default_value" in attr
        }
        self.allowed_types: dict[str, list[int]] = {
            attr["name"]: attr.get("allowed_values", {}).get("list", {}).get("type", []) for attr in attrs
        }
        self.function_attrs = [name for name, kind in self.attr_types.items() if "func" in kind]
        self.is_stateful: bool = op_def.get("is_stateful", False)
        self.has_input_list = any(argument.is_list for argument in self.inputs)
        self.has_output_list = any(argument.is_list for argument in self.outputs)

    def settable_attrs(self) -> list[str]:
        """The attrs that do not follow from the inputs, those without a default first."""
        inferred = {name for a in self.inputs for name in (a.type_attr, a.number_attr, a.type_list_attr)}
        return sorted(
            (name for name in self.attr_types if name not in inferred), key=self.defaults.__contains__
        )

    def takes_node_name(self) -> bool:
        return "name" not in self.attr_types and all(argument.name != "name" for argument in self.inputs)

    def stub(self) -> str:
        parameters = [
            f"{identifier(argument.name)}: {'_Sequence[_TensorLike]' if argument.is_list else '_TensorLike'}"
            for argument in self.inputs
        ]
        for name in self.settable_attrs():
            kind = self.attr_types[name]
            annotation = _ATTR_ANNOTATIONS.get(kind) or f"_Sequence[{_ATTR_ANNOTATIONS[kind[5:-1]]}]"
            parameters.append(f"{identifier(name)}: {annotation}{' = ...' if name in self.defaults else ''}")
        if self.takes_node_name():
            parameters.append("name: str | None = None")
        results = ["list[_Value]" if argument.is_list else "_Value" for argument in self.outputs]
        result = f"tuple[{', '.join(results)}]" if len(results) > 1 else results[0] if results else "_Any"
        return f"def {self.name}({', '.join(parameters)}) -> {result}: ...\n"


def is_public(name: str) -> bool:
    return name.isidentifier() and name[0].isupper() and not keyword.iskeyword(name)


def stub_file(op_defs: Iterable[Message]) -> str:
    return _STUB_HEADER + "".join(OpSignature(op).stub() for op in op_defs if is_public(op["name"]))
