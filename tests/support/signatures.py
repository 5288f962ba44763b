"""Op signatures and element types, as the tests need them."""

import functools
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

from support import libraries

f16, bf16, f32, f64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
i8, i16, i32, i64, u8, u16, u32, u64 = map(np.dtype, ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
c64, c128, boolean, string = map(np.dtype, ("c8", "c16", "?", "O"))
# Types that NumPy lacks are records of one field.
qint8, quint8, qint16, quint16, qint32, resource, variant = (
    np.dtype([field])
    for field in zip(
        ("qint8", "quint8", "qint16", "quint16", "qint32", "resource", "variant"),
        (i8, u8, i16, u16, i32, u8, u8), strict=True,
    )
)  # fmt: skip

# In the order of TF_DataType, from 1.
NAMED = {
    "float": f32, "double": f64, "int32": i32, "uint8": u8, "int16": i16, "int8": i8, "string": string,
    "complex64": c64, "int64": i64, "bool": boolean, "qint8": qint8, "quint8": quint8, "qint32": qint32,
    "bfloat16": bf16, "qint16": qint16, "quint16": quint16, "uint16": u16, "complex128": c128, "half": f16,
    "resource": resource, "variant": variant, "uint32": u32, "uint64": u64,
}  # fmt: skip
# Only Cast computes with these, so they are not in NAMED. As records, they are compared bit by bit.
e5m2, e4m3, i4, u4 = (np.dtype([(name, u8)]) for name in ("float8_e5m2", "float8_e4m3fn", "int4", "uint4"))
BY_CODE = dict(enumerate(NAMED.values(), 1)) | {24: e5m2, 25: e4m3, 29: i4, 30: u4}
CODES = {dtype: code for code, dtype in BY_CODE.items()}


class Arg(NamedTuple):
    type: str  # A type's name, or an attr's.
    number: str | None
    is_ref: bool


class AttrDef(NamedTuple):
    kind: str
    is_list: bool
    allowed_types: list | None
    default: str | None


class Signature(NamedTuple):
    inputs: list
    outputs: list
    attrs: dict


def _arg(text):
    is_ref, number, type_name = re.fullmatch(r"\w+: (Ref\()?(?:(\w+) \* )?(\w+)\)?", text).groups()
    return Arg(type_name, number, bool(is_ref))


def _attr(text):
    name, is_list, kind, default = re.fullmatch(
        r"(\w+): (list\()?(\{.*?\}|\w+)\)?(?: >= -?\d+)?(?: = (.*))?", text
    ).groups()
    allowed = None
    if kind.startswith(('{"', "{'")):
        kind = "string"
    elif kind.startswith("{"):
        kind, allowed = "type", [NAMED[name] for name in kind[1:-1].split(", ") if name in NAMED]
    return name, AttrDef(kind, bool(is_list), allowed, default)


@functools.cache
def _lines():
    text = (libraries.ROOT / "c_api/core/op/op_signatures.txt").read_text(encoding="utf-8")
    return {line.split("\t")[0]: line for line in text.splitlines()}


@functools.cache
def signature(op):
    columns = (_lines()[op] + "\t\t\t").split("\t")[1:4]
    inputs, outputs, attrs = (
        [item for item in re.split(r"; (?=\w+: )", column) if item] for column in columns
    )
    return Signature([*map(_arg, inputs)], [*map(_arg, outputs)], dict(map(_attr, attrs)))
