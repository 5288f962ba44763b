"""Write c_api/core/op/op_signatures.txt from the op list of stock TensorFlow, with TF-Text.

Only interface facts are kept: names, types, constraints and defaults, without descriptions.
"""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

TARGET = Path(__file__).resolve().parents[1] / "c_api/core/op/op_signatures.txt"
HEADER = """\
# Written by tools/write_op_signatures.py. One op a line, sorted by bytes, in five tab-separated columns:
# name, inputs, outputs, attrs and flags. Items are separated by "; ", and spelled as in an op's registration.
"""
FLAGS = (
    "is_stateful",
    "is_commutative",
    "is_aggregate",
    "allows_uninitialized_input",
    "is_distributed_communication",
)
VALUE_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}

types_pb2 = importlib.import_module("tensorflow.core.framework.types_pb2")
text_format = importlib.import_module("google.protobuf.text_format")


def stock_ops() -> list[Any]:
    importlib.import_module("tensorflow_text")
    c_api = importlib.import_module("tensorflow.python.client.pywrap_tf_session")
    op_list = importlib.import_module("tensorflow.core.framework.op_def_pb2").OpList()
    op_list.ParseFromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    return sorted(op_list.op, key=lambda op: str(op.name))


def type_name(number: int) -> str:
    return str(types_pb2.DataType.Name(number)).removeprefix("DT_").lower()


def arg_spec(arg: Any) -> str:
    spec = arg.type_attr or arg.type_list_attr or type_name(arg.type)
    if arg.number_attr:
        spec = f"{arg.number_attr} * {spec}"
    return f"{arg.name}: Ref({spec})" if arg.is_ref else f"{arg.name}: {spec}"


def value_texts(holder: Any, kind: str, *, is_list: bool) -> list[str]:
    """Each value of an AttrValue or its list, in protobuf's text format."""
    name = VALUE_FIELDS.get(kind, kind)
    values = getattr(holder, name) if is_list else [getattr(holder, name)]
    field = holder.DESCRIPTOR.fields_by_name[name]
    texts = []
    for value in values:
        writer = text_format.TextWriter(as_utf8=False)
        text_format.PrintFieldValue(field, value, writer, as_one_line=True)
        texts.append(writer.getvalue().strip())
    return texts


def attr_spec(attr: Any) -> str:
    is_list = attr.type.startswith("list(")
    spec = kind = attr.type.removeprefix("list(").removesuffix(")")
    if attr.HasField("allowed_values"):
        allowed = attr.allowed_values.list
        names = [type_name(number) for number in allowed.type] + value_texts(allowed, "string", is_list=True)
        spec = "{" + ", ".join(names) + "}"
    spec = f"{attr.name}: list({spec})" if is_list else f"{attr.name}: {spec}"
    if attr.has_minimum:
        spec += f" >= {attr.minimum}"
    if attr.HasField("default_value"):
        holder = attr.default_value.list if is_list else attr.default_value
        values = ", ".join(value_texts(holder, kind, is_list=is_list))
        spec += f" = [{values}]" if is_list else f" = {values}"
    return spec.replace(";", r"\073")


def op_line(op: Any) -> str:
    flags = [flag for flag in FLAGS if getattr(op, flag)]
    if op.HasField("deprecation"):
        flags.append(f"deprecation {{ version: {op.deprecation.version} }}")
    columns = (map(arg_spec, op.input_arg), map(arg_spec, op.output_arg), map(attr_spec, op.attr), flags)
    return "\t".join([op.name, *("; ".join(column) for column in columns)]).rstrip("\t") + "\n"


if __name__ == "__main__":
    TARGET.write_text(HEADER + "".join(map(op_line, stock_ops())), encoding="ascii")
