"""Every kind of attr, set on an operation and read back. Names that begin with "_" suit any op."""

from typing import Any

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    STRING,
    Graph,
    exported,
    func,
    new_tensor,
    parsed,
    serialized,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code

(
    STRING_ATTR,
    INT_ATTR,
    FLOAT_ATTR,
    BOOL_ATTR,
    TYPE_ATTR,
    SHAPE_ATTR,
    TENSOR_ATTR,
    PLACEHOLDER_ATTR,
    FUNC_ATTR,
) = range(9)


def _with_attr(c: Api, kind: str, *arguments: Any) -> Port:
    graph = Graph(c)
    description = graph.begin("NoOp", name="x")
    getattr(c, f"TF_SetAttr{kind}")(description, "_v", *arguments)
    return graph.finish(description)


def _metadata(c: Api, operation: Port, name: str = "_v") -> tuple[int, int, int]:
    """The kind, list size and total size."""
    found = c.TF_OperationGetAttrMetadata(operation, name)
    assert found.is_list == (found.list_size >= 0)
    return found.type, found.list_size, found.total_size


def _as_proto(c: Api, operation: Port) -> Message:
    return exported(c, "AttrValue", c.TF_OperationGetAttrValueProto, operation, "_v")


_NUMBERS = {
    "int": ("Int", "int64_t", INT_ATTR, [-(2**62), 0, 7]),
    "float": ("Float", "float", FLOAT_ATTR, [2.5, -0.125, float("inf")]),
    "bool": ("Bool", "unsigned char", BOOL_ATTR, [1, 0, 1]),
    "type": ("Type", "TF_DataType", TYPE_ATTR, [DType.complex128, FLOAT, STRING]),
}


@case(each=_NUMBERS)
def scalar(c: Api, example: tuple[str, str, int, list[Any]]) -> None:
    name, ctype, kind, values = example
    operation, found = _with_attr(c, name, values[0]), c.new(f"{ctype} *")
    getattr(c, f"TF_OperationGetAttr{name}")(operation, "_v", found)
    assert (found[0], _metadata(c, operation)) == (values[0], (kind, -1, -1))


@case(each=_NUMBERS)
def list_of(c: Api, example: tuple[str, str, int, list[Any]]) -> None:
    name, ctype, kind, values = example
    operation = _with_attr(c, f"{name}List", values, 3)
    assert _metadata(c, operation) == (kind, 3, -1)
    for room in 2, 3, 4:
        found = c.new(f"{ctype}[4]")
        getattr(c, f"TF_OperationGetAttr{name}List")(operation, "_v", found, room)
        assert list(found) == [*values[:room], 0, 0][:4]


@case()
def string(c: Api) -> None:
    operation, found = _with_attr(c, "String", b"a\0bcd", 5), c.new("char[]", b"......")
    assert _metadata(c, operation) == (STRING_ATTR, -1, 5)
    c.TF_OperationGetAttrString(operation, "_v", found, 3)
    assert c.ffi.unpack(found, 6) == b"a\0b..."
    c.TF_OperationGetAttrString(operation, "_v", found, 6)
    assert c.ffi.unpack(found, 6) == b"a\0bcd."


@case()
def string_list(c: Api) -> None:
    texts = [b"bugs", b"", b"du\0ck"]
    operation = _with_attr(c, "StringList", texts, [4, 0, 5], 3)
    assert _metadata(c, operation) == (STRING_ATTR, 3, 9)
    values, lengths, storage = c.new("void *[3]"), c.new("size_t[3]"), c.new("char[9]")
    c.TF_OperationGetAttrStringList(operation, "_v", values, lengths, 3, storage, 9)
    assert [
        bytes(c.ffi.buffer(value, length)) for value, length in zip(values, lengths, strict=True)
    ] == texts
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrStringList(operation, "_v", values, lengths, 3, storage, 8)


@case()
def partial_shape(c: Api) -> None:
    operation, found = _with_attr(c, "Shape", [17, -1], 2), c.new("int64_t[2]")
    c.TF_OperationGetAttrShape(operation, "_v", found, 2)
    assert (list(found), _metadata(c, operation)) == ([17, -1], (SHAPE_ATTR, -1, 2))


@case()
def unknown_and_scalar_shapes(c: Api) -> None:
    assert _metadata(c, _with_attr(c, "Shape", None, -1)) == (SHAPE_ATTR, -1, -1)
    assert _metadata(c, _with_attr(c, "Shape", None, 0)) == (SHAPE_ATTR, -1, 0)


@case()
def shape_list(c: Api) -> None:
    operation = _with_attr(c, "ShapeList", [[1, 3], None, [2, -1, 6]], [2, -1, 3], 3)
    assert _metadata(c, operation) == (SHAPE_ATTR, 3, 5)
    dims, ranks, storage = c.new("int64_t *[3]"), c.new("int[3]"), c.new("int64_t[5]")
    c.TF_OperationGetAttrShapeList(operation, "_v", dims, ranks, 3, storage, 5)
    assert (list(ranks), list(dims[0][0:2]), list(dims[2][0:3])) == ([2, -1, 3], [1, 3], [2, -1, 6])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrShapeList(operation, "_v", dims, ranks, 3, storage, 4)


@case()
def shape_proto(c: Api) -> None:
    message = _proto.shape_message([2, -1, 8])
    operation = _with_attr(c, "TensorShapeProto", *serialized("TensorShape", message))
    assert exported(c, "TensorShape", c.TF_OperationGetAttrTensorShapeProto, operation, "_v") == message


@case()
def shape_proto_list(c: Api) -> None:
    messages = [_proto.shape_message([2, -1]), _proto.shape_message(None)]
    protos = [_proto.encode("TensorShape", message) for message in messages]
    operation = _with_attr(c, "TensorShapeProtoList", protos, [len(proto) for proto in protos], 2)
    found = c.new("TF_Buffer *[2]")
    c.TF_OperationGetAttrTensorShapeProtoList(operation, "_v", found, 2)
    assert [parsed(c, "TensorShape", c.own(buffer)) for buffer in found] == messages


@case(each=["TensorShapeProto", "ValueProto"])
def malformed_proto(c: Api, kind: str) -> None:
    graph = Graph(c)
    description = graph.begin("NoOp")
    with c.fails(Code.INVALID_ARGUMENT):
        getattr(c, f"TF_SetAttr{kind}")(description, "_v", b"\xff\xff", 2)
    c.TF_FinishOperation(description, c.TF_NewStatus())


@case(each={"numbers": [[1, 2], [3, 4]], "strings": [b"short", b"long" * 20], "scalar": 1.5})
def tensor(c: Api, value: Any) -> None:
    operation, found = _with_attr(c, "Tensor", new_tensor(c, value)), c.new("TF_Tensor **")
    c.TF_OperationGetAttrTensor(operation, "_v", found)
    assert (tensor_value(c, c.own(found[0])), _metadata(c, operation)) == (value, (TENSOR_ATTR, -1, -1))


@case()
def tensor_is_copied_both_ways(c: Api) -> None:
    graph, value, found = Graph(c), new_tensor(c, [1.0, 2.0]), c.new("TF_Tensor **")
    description = graph.begin("Const", dtype=FLOAT)
    c.TF_SetAttrTensor(description, "value", value)
    c.ffi.cast("float *", c.TF_TensorData(value))[0] = 9
    constant = graph.finish(description)
    c.TF_OperationGetAttrTensor(constant, "value", found)
    c.ffi.cast("float *", c.TF_TensorData(c.own(found[0])))[1] = 9
    assert graph.run(constant) == [1, 2]


@case()
def tensor_list(c: Api) -> None:
    operation = _with_attr(c, "TensorList", [new_tensor(c, [1, 2]), new_tensor(c, 0.5)], 2)
    found = c.new("TF_Tensor *[2]")
    c.TF_OperationGetAttrTensorList(operation, "_v", found, 2)
    assert [tensor_value(c, c.own(item)) for item in found] == [[1, 2], 0.5]
    assert _metadata(c, operation) == (TENSOR_ATTR, 2, -1)


@case()
def function_name(c: Api) -> None:
    operation = _with_attr(c, "FuncName", "callee and more", 6)
    assert (_as_proto(c, operation), _metadata(c, operation)) == (func("callee"), (FUNC_ATTR, -1, -1))


@case()
def placeholder(c: Api) -> None:
    operation = _with_attr(c, "Placeholder", "outer")
    assert (_as_proto(c, operation), _metadata(c, operation)) == (
        {"placeholder": "outer"},
        (PLACEHOLDER_ATTR, -1, -1),
    )


@case()
def function_with_attrs_survives_as_a_proto(c: Api) -> None:
    value = {"list": {"func": [{"name": "f", "attr": {"T": {"type": FLOAT}, "g": func("inner")}}]}}
    assert _as_proto(c, _with_attr(c, "ValueProto", *serialized("AttrValue", value))) == value


@case()
def empty_list_takes_its_kind_from_the_op(c: Api) -> None:
    graph = Graph(c)
    description = graph.begin("Squeeze", graph.placeholder())
    c.TF_SetAttrIntList(description, "squeeze_dims", None, 0)
    assert _metadata(c, graph.finish(description), "squeeze_dims") == (INT_ATTR, 0, -1)


@case()
def absent_attr(c: Api) -> None:
    operation = _with_attr(c, "Int", 1)
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        c.TF_OperationGetAttrMetadata(operation, "nope")
    assert failure.message == "Operation 'x' has no attr named 'nope'."
    with c.fails(Code.NOT_FOUND):
        c.TF_OperationGetAttrInt(operation, "nope", [0])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrValueProto(operation, "nope", c.TF_NewBuffer())


@case()
def getter_of_another_kind(c: Api) -> None:
    operation = _with_attr(c, "Float", 1.0)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrInt(operation, "_v", [0])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrString(operation, "_v", c.new("char[4]"), 4)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrFloatList(operation, "_v", [0], 1)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_OperationGetAttrShape(operation, "_v", [0], 1)


@case()
def names_are_listed(c: Api) -> None:
    operation, names = Graph(c).placeholder(), set()
    for index in range(c.TF_OperationGetNumAttrs(operation)):
        name = c.new("char[]", c.TF_OperationGetAttrNameLength(operation, index) + 1)
        c.TF_OperationGetAttrName(operation, index, name)
        names.add(c.ffi.string(name))
    assert names == {b"dtype", b"shape"}
    assert c.TF_OperationGetAttrNameLength(operation, 2) == -1
    with c.fails(Code.OUT_OF_RANGE):
        c.TF_OperationGetAttrName(operation, 2, c.new("char[8]"))


@case()
def two_values_for_one_attr_conflict(c: Api) -> None:
    graph = Graph(c)
    description = graph.begin("Placeholder")
    c.TF_SetAttrType(description, "dtype", FLOAT)
    c.TF_SetAttrType(description, "dtype", INT32)
    with c.fails(Code.INVALID_ARGUMENT):
        graph.finish(description)
