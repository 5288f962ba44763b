"""Building and executing eager ops."""

from typing import Any

import numpy as np

from pytfc._binding._proto import Message
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    BOOL,
    CPU0,
    CPU1,
    FLOAT,
    INT32,
    INT64,
    Context,
    attr_value,
    exported,
    func,
    handle_value,
    new_handle,
    new_tensor,
    shape,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _attrs(c: Api, op: Any) -> Message:
    attrs: Message = exported(c, "NameAttrList", c.TFE_OpAttrsSerialize, c.TFE_OpGetAttrs(op)).get("attr", {})
    return attrs


@case(each={"sync": False, "async": True})
def matmul(c: Api, asynchronous: bool) -> None:
    matrix = [[1.0, 2.0], [3.0, 4.0]]
    assert Context(c, asynchronous).value("MatMul", matrix, matrix, transpose_a=True) == [[10, 14], [14, 20]]


@case()
def op_describes_itself(c: Api) -> None:
    context, x = Context(c), new_handle(c, 1.0)
    op = context.op("Add", x, x)
    assert (c.TFE_OpGetName(op), c.TFE_OpGetContext(op), c.TFE_OpGetDevice(op)) == (
        "Add",
        context.pointer,
        "",
    )
    assert (c.TFE_OpGetFlatInputCount(op), c.TFE_OpGetFlatInput(op, 1)) == (2, x)


@case(stock="reads out of bounds")
def flat_input_out_of_range(c: Api) -> None:
    with c.fails(None) as failure:
        c.TFE_OpGetFlatInput(Context(c).op("Neg", 1.0), 1)
    assert failure.result is None


@case()
def unknown_op(c: Api) -> None:
    with c.fails(Code.NOT_FOUND, "NoSuchOp") as failure:
        c.TFE_NewOp(Context(c).pointer, "NoSuchOp")
    assert failure.result is None


@case()
def op_holds_its_inputs(c: Api) -> None:
    context, x = Context(c), new_handle(c, 2.0)
    op = context.op("Neg", x)
    c.TFE_DeleteTensorHandle(x)
    assert context.result(op) == -2


@case()
def type_and_length_attrs_are_inferred(c: Api) -> None:
    context = Context(c)
    assert _attrs(c, context.op("ConcatV2", ([1.0], [2.0], [3.0]), np.int64(0))) == {
        "N": {"i": 3},
        "T": {"type": FLOAT},
        "Tidx": {"type": INT64},
    }
    assert _attrs(c, context.op("IdentityN", (1.0, True))) == {"T": {"list": {"type": [FLOAT, BOOL]}}}


@case()
def list_may_be_given_one_by_one(c: Api) -> None:
    assert Context(c).value("ConcatV2", [1], [2], 0, N=2, T=INT32, Tidx=INT32) == [1, 2]


@case()
def argument_lengths(c: Api) -> None:
    context = Context(c)
    op = context.op("IdentityN")
    with c.fails(None):
        c.TFE_OpGetInputLength(op, "input")
    c.TFE_OpAddInputList(op, [new_handle(c, 1), new_handle(c, 2.0)], 2)
    assert (c.TFE_OpGetInputLength(op, "input"), c.TFE_OpGetOutputLength(op, "output")) == (2, 2)
    for query in c.TFE_OpGetInputLength, c.TFE_OpGetOutputLength:
        with c.fails(Code.INVALID_ARGUMENT) as failure:
            query(op, "absent")
        assert failure.result == -1


@case()
def attr_kinds(c: Api) -> None:
    context, is_list = Context(c), c.new("unsigned char *")
    op = context.op("Conv2D")
    for name, expected in {
        "padding": (0, 0),
        "strides": (1, 1),
        "use_cudnn_on_gpu": (3, 0),
        "T": (4, 0),
    }.items():
        assert (c.TFE_OpGetAttrType(op, name, is_list), is_list[0]) == expected
        assert (c.TFE_OpNameGetAttrType(context.pointer, "Conv2D", name, is_list), is_list[0]) == expected
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_OpGetAttrType(op, "absent", is_list)


_SETTERS: dict[str, tuple[tuple[Any, ...], Any]] = {
    "String": ((b"a\0bc", 3), b"a\0b"),
    "Int": ((-(2**40),), -(2**40)),
    "Float": ((0.5,), 0.5),
    "Bool": ((2,), True),
    "Type": ((INT64,), INT64),
    "Shape": (([2, -1], 2), shape(2, -1)),
    "FunctionName": (("name and more", 4), func("name")),
    "StringList": (([b"ab", b"c"], [2, 1], 2), [b"ab", b"c"]),
    "IntList": (([1, -2], 2), [1, -2]),
    "FloatList": (([0.5, 2], 2), [0.5, 2.0]),
    "BoolList": (([1, 0], 2), [True, False]),
    "TypeList": (([FLOAT, BOOL], 2), [FLOAT, BOOL]),
    "ShapeList": (([[3], None], [1, -1], 2), [shape(3), {"shape": {"unknown_rank": True}}]),
}


@case(each=_SETTERS.keys())
def attr_is_serialized(c: Api, kind: str) -> None:
    op, (arguments, expected) = Context(c).op("NoOp"), _SETTERS[kind]
    getattr(c, f"TFE_OpSetAttr{kind}")(op, "_v", *arguments)
    assert _attrs(c, op) == {"_v": attr_value(expected)}


@case()
def function_attrs_come_from_ops(c: Api) -> None:
    context = Context(c)
    op, callee = context.op("NoOp"), context.op("Neg", T=FLOAT)
    c.TFE_OpSetAttrFunction(op, "_one", callee)
    c.TFE_OpSetAttrFunctionList(op, "_many", [callee, callee], 2)
    expected = {"name": "Neg", "attr": {"T": {"type": FLOAT}}}
    assert _attrs(c, op) == {"_one": {"func": expected}, "_many": {"list": {"func": [expected] * 2}}}


@case()
def tensor_attr(c: Api) -> None:
    context = Context(c)
    op = context.op("Const", dtype=INT32)
    c.TFE_OpSetAttrTensor(op, "value", new_tensor(c, [4, 5]))
    assert context.result(op) == [4, 5]


@case()
def malformed_attr_proto(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_OpSetAttrValueProto(Context(c).op("NoOp"), "_v", b"\xff", 1)


@case()
def attrs_are_copied_without_replacing(c: Api) -> None:
    context = Context(c)
    target = context.op("MatMul", transpose_a=False)
    c.TFE_OpAddAttrs(target, c.TFE_OpGetAttrs(context.op("MatMul", transpose_a=True, transpose_b=True)))
    assert [_attrs(c, target)[name] for name in ("transpose_a", "transpose_b")] == [{"b": False}, {"b": True}]


@case()
def missing_attr_leaves_the_results_alone(c: Api) -> None:
    context, marker = Context(c), new_handle(c, 0)
    results, count = c.new("TFE_TensorHandle *[2]", [marker]), c.new("int *", 2)
    with c.fails(Code.NOT_FOUND, "DstT"):
        c.TFE_Execute(context.op("Cast", 1.0), results, count)
    assert (results[0], count[0]) == (marker, 2)


@case()
def unknown_attr_is_ignored(c: Api) -> None:
    assert Context(c).value("Neg", 1.0, unheard_of=3) == -1


@case(each={"mixed_types": ("Add", 1.0, 1), "unsupported_type": ("Tanh", 1), "too_few": ("Add", 1.0)})
def bad_inputs_fail_at_execution(c: Api, call: tuple[Any, ...]) -> None:
    context = Context(c)
    op = context.op(*call)
    with c.fails(Code.INVALID_ARGUMENT):
        context.execute(op)


@case(stock="crashes")
def null_input(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_OpAddInput(Context(c).op("Neg"), None)


@case(
    each={
        "broadcast": ("Add", [1, 2], [1, 2, 3]),
        "div": ("Div", 1, 0),
        "floor_div": ("FloorDiv", 1, 0),
        "floor_mod": ("FloorMod", 1, 0),
        "gather_high": ("GatherV2", [1, 2, 3], [3], 0),
        "gather_negative": ("GatherV2", [1, 2, 3], [-1], 0),
        "reshape": ("Reshape", [1, 2, 3], [2]),
    }
)
def kernel_error(c: Api, call: tuple[Any, ...]) -> None:
    results, count = c.new("TFE_TensorHandle *[1]", [new_handle(c, 0)]), c.new("int *", 1)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_Execute(Context(c).op(*call), results, count)
    assert (bool(results[0]), count[0]) == (False, 1)


@case()
def matmul_sizes(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT, "Matrix size-incompatible: In[0]: [2,2], In[1]: [3,2]"):
        Context(c).call("MatMul", np.ones((2, 2), np.float32), np.ones((3, 2), np.float32))


@case()
def floats_divide_by_zero(c: Api) -> None:
    assert Context(c).value("Div", 1.0, 0.0) == float("inf")


@case()
def room_for_results(c: Api) -> None:
    context, count = Context(c), c.new("int *", 1)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_Execute(context.op("Unpack", [1, 2], num=2), [None], count)
    assert count[0] == 1
    assert [
        handle_value(c, handle) for handle in context.execute(context.op("Unpack", [1, 2], num=2), room=5)
    ] == [1, 2]


@case()
def execution_drops_the_inputs_and_keeps_the_attrs(c: Api) -> None:
    context, row = Context(c), new_handle(c, [[1.0, 2.0]])
    op = context.op("Sum", keep_dims=True)
    for _ in range(2):
        assert c.TFE_OpGetFlatInputCount(op) == 0
        c.TFE_OpAddInput(op, row)
        c.TFE_OpAddInput(op, new_handle(c, 1))
        assert context.result(op) == [[3]]
    with c.fails(Code.INVALID_ARGUMENT):
        context.execute(op)


@case()
def a_kernel_error_drops_the_inputs(c: Api) -> None:
    context = Context(c)
    op = context.op("Div", 1, 0)
    with c.fails(Code.INVALID_ARGUMENT, "division by zero"):
        context.execute(op)
    assert c.TFE_OpGetFlatInputCount(op) == 0


@case()
def reset(c: Api) -> None:
    context = Context(c, cpus=2)
    op = context.op("Cast", DstT=INT32)
    c.TFE_OpReset(op, "Neg", CPU1)
    assert (c.TFE_OpGetName(op), c.TFE_OpGetDevice(op), _attrs(c, op)) == ("Neg", CPU1, {})
    c.TFE_OpAddInput(op, new_handle(c, 2))
    assert context.result(op) == -2
    with c.fails(Code.NOT_FOUND):
        c.TFE_OpReset(op, "NoSuchOp", None)


@case()
def device_names(c: Api) -> None:
    context = Context(c)
    op = context.op("Neg", 1.0, device="/cpu:0")
    assert c.TFE_OpGetDevice(op) == "/device:CPU:0"
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_OpSetDevice(op, "CPU:0")
    assert c.TFE_TensorHandleDeviceName(context.execute(op)[0]) == CPU0


@case()
def absent_device_needs_soft_placement(c: Api) -> None:
    context = Context(c)
    op = context.op("Neg", 1.0, device="/device:GPU:0")
    with c.fails(Code.INVALID_ARGUMENT):
        context.execute(op)
    c.TFE_ContextSetSoftDevicePlacement(context.pointer, 1)
    assert context.value("Neg", 1.0, device="/device:GPU:0") == -1


@case()
def variables(c: Api) -> None:
    context, value = Context(c), new_handle(c, [1.0, 2.0])
    variable = context.variable("v", [0.0, 0.0])
    context.call("AssignVariableOp", variable, value)
    (before,) = context.call("ReadVariableOp", variable, dtype=FLOAT)
    context.call("AssignAddVariableOp", variable, [1.0, 1.0])
    assert context.value("ReadVariableOp", variable, dtype=FLOAT) == [2, 3]
    assert handle_value(c, before) == handle_value(c, value) == [1, 2]
    with c.fails(Code.INVALID_ARGUMENT):
        context.call("ReadVariableOp", variable, dtype=INT32)
    context.call("DestroyResourceOp", variable)
    with c.fails(Code.FAILED_PRECONDITION):
        context.call("ReadVariableOp", variable, dtype=FLOAT)


@case()
def op_follows_its_resource(c: Api) -> None:
    context = Context(c, cpus=2)
    (value,) = context.call("ReadVariableOp", context.variable("v", 1.0, CPU1), dtype=FLOAT)
    assert c.TFE_TensorHandleDeviceName(value) == CPU1


@case(stock="reads freed memory")
def op_outlives_its_context(c: Api) -> None:
    context = Context(c)
    op = context.op("Neg", 1.0)
    c.TFE_DeleteContext(context.pointer)
    with c.fails(None):
        context.execute(op)


def _shape_list(c: Api, shapes: list[list[int] | None]) -> Any:
    result = c.TF_NewShapeAndTypeList(len(shapes))
    for index, dims in enumerate(shapes):
        if dims is None:
            c.TF_ShapeAndTypeListSetUnknownShape(result, index)
        else:
            c.TF_ShapeAndTypeListSetShape(result, index, dims, len(dims))
    return result


def _infer(c: Api, op: Any, shapes: list[list[int] | None], tensors: Any = None) -> list[int] | None:
    found = c.new("TF_ShapeAndTypeList **")
    c.TFE_InferShapes(op, _shape_list(c, shapes), tensors, None, None, found, None)
    assert c.own(found[0]).num_items == 1
    item = found[0].items[0]
    return None if item.num_dims < 0 else [item.dims[index] for index in range(item.num_dims)]


@case()
def shapes_are_inferred_from_shapes(c: Api) -> None:
    op = Context(c).op("MatMul", T=FLOAT, transpose_a=False, transpose_b=False)
    assert _infer(c, op, [[3, 2], [2, 4]]) == [3, 4]
    assert _infer(c, op, [[3, 2], None]) == [3, -1]
    with c.fails(Code.INVALID_ARGUMENT):
        _infer(c, op, [[3, 2], [3, 4]])


@case()
def shapes_are_inferred_from_values(c: Api) -> None:
    op = Context(c).op("Reshape", T=FLOAT, Tshape=INT32)
    assert _infer(c, op, [[6], [2]], [None, new_tensor(c, [2, -1])]) == [2, 3]
    assert _infer(c, op, [[6], None]) is None


@case()
def shape_and_type_list(c: Api) -> None:
    items = _shape_list(c, [[2, 3], None])
    c.TF_ShapeAndTypeListSetDtype(items, 1, INT64)
    assert (
        items.num_items,
        list(items.items[0].dims[0:2]),
        items.items[1].num_dims,
        items.items[1].dtype,
    ) == (2, [2, 3], -1, INT64)
    c.TF_DeleteShapeAndTypeListArray(None, 0)
