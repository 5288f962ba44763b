"""Making functions from graphs, and calling them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pytfc._binding._proto import Message
from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    Context,
    Graph,
    Session,
    exported,
    func,
    node_def,
    serialized,
    shape,
    unary_function,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code


def _definition(c: Api, function: Any) -> Message:
    return exported(c, "FunctionDef", c.TF_FunctionToFunctionDef, function)


def _argument_names(c: Api, function: Any) -> tuple[list[str], list[str]]:
    signature = _definition(c, function)["signature"]
    return [arg["name"] for arg in signature.get("input_arg", [])], [
        arg["name"] for arg in signature.get("output_arg", [])
    ]


def _call(c: Api, function: Any, *values: Any) -> list[Any]:
    host = Graph(c)
    host.add_function(function)
    call = host.op(c.TF_FunctionName(function), *(host.const(value) for value in values))
    return Session(host).run([call.at(slot) for slot in range(c.TF_OperationNumOutputs(call))])


@case()
def one_op(c: Api) -> None:
    function = unary_function(c, "negate", "Neg")
    definition = _definition(c, function)
    assert c.TF_FunctionName(function) == "negate"
    assert definition["signature"] == {
        "name": "negate",
        "input_arg": [{"name": "x", "type": FLOAT}],
        "output_arg": [{"name": "y", "type": FLOAT}],
    }
    (node,) = definition["node_def"]
    assert (node["name"], node["op"], node["input"], definition["ret"]) == (
        "y_0",
        "Neg",
        ["x"],
        {"y": "y_0:y:0"},
    )
    assert _call(c, function, 2.0) == [-2]


@case()
def no_inputs(c: Api) -> None:
    body = Graph(c)
    assert _call(c, body.to_function("ten", [], [body.const(10)])) == [10]


@case()
def no_outputs(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    body.op("Neg", x)
    assert _argument_names(c, body.to_function("sink", [x], [])) == (["x"], [])


@case()
def inputs_pass_straight_through(c: Api) -> None:
    body = Graph(c)
    x, y = body.placeholder("x"), body.placeholder("y", INT32)
    function = body.to_function("swap", [x, y], [y, x])
    assert _argument_names(c, function) == (["x_0", "y_0"], ["y", "x"])
    assert _call(c, function, 1.5, 2) == [2, 1.5]


@case()
def one_value_is_returned_twice(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    y = body.op("Neg", x, name="y")
    function = body.to_function("twice", [x], [y, y])
    assert (_argument_names(c, function)[1], _call(c, function, 1.0)) == (["y", "y_0"], [-1, -1])


@case()
def argument_names_are_normalized(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("Scope/In-1")
    assert _argument_names(c, body.to_function("f", [x], [body.op("Neg", x, name="9Out")])) == (
        ["scope_in_1"],
        ["out"],
    )


@case()
def outputs_are_named(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    y = body.op("Neg", x)
    function = body.to_function("f", [x], [y, y], output_names=["x", "other"])
    assert _argument_names(c, function) == (["x_0"], ["x", "other"])


@case()
def list_outputs_are_indexed(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    parts = body.op("Split", body.const(0), x, num_split=3, name="split")
    function = body.to_function("f", [x], [parts, parts.at(2)], output_names=["first", "last"])
    assert _definition(c, function)["ret"] == {"first": "split:output:0", "last": "split:output:2"}
    assert _call(c, function, [1.0, 2.0, 3.0]) == [[1], [3]]


@case()
def body_is_a_chosen_part_of_the_graph(c: Api) -> None:
    body = Graph(c)
    parts = body.op("Split", body.const(0), body.placeholder(), num_split=3)
    total = body.op("Add", parts, parts.at(2))
    body.op("Neg", total)
    function = body.to_function("f", [parts, parts.at(2)], [total], body=[total])
    assert [node["op"] for node in _definition(c, function)["node_def"]] == ["Add"]
    assert _call(c, function, 1.0, 2.0) == [3]


@case()
def control_edges_are_kept(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    y = body.op("Neg", x, name="neg", after=[body.op("NoOp", name="first"), x])
    function = body.to_function("f", [x], [y], output_names=["out"])
    inputs = {node["name"]: sorted(node.get("input", [])) for node in _definition(c, function)["node_def"]}
    assert (inputs["neg"], _call(c, function, 1.0)) == (["^first", "^x", "x"], [-1])


@case()
def control_outputs_run(c: Api) -> None:
    body = Graph(c)
    handle = body.placeholder("handle", DType.resource)
    bump = body.op("AssignAddVariableOp", handle, body.const(1.0), name="bump")
    function = c.TF_GraphToFunctionWithControlOutputs(
        body.pointer, "count", 0, -1, None, 1, [handle], 0, None, None, 1, [bump], ["done"], None, None
    )
    definition = _definition(c, function)
    assert (definition["signature"]["control_output"], definition["control_ret"]) == (
        ["done"],
        {"done": "bump"},
    )
    context = Context(c)
    c.TFE_ContextAddFunction(context.pointer, function)
    variable = context.variable("v", 1.0)
    context.call("count", variable)
    assert context.value("ReadVariableOp", variable, dtype=FLOAT) == 2


@case()
def stateful_op_makes_a_stateful_function(c: Api) -> None:
    body = Graph(c)
    value = body.op("ReadVariableOp", body.variable("v", 1.0)[0], dtype=FLOAT)
    assert _definition(c, body.to_function("f", [], [value]))["signature"]["is_stateful"]


@case()
def description_and_hashed_name(c: Api) -> None:
    names = []
    for op in "Neg", "Neg", "Abs":
        body = Graph(c)
        x = body.placeholder("x")
        function = c.TF_GraphToFunction(
            body.pointer, "f", 1, -1, None, 1, [x], 1, [body.op(op, x, name="y")], None, None, "Words"
        )
        assert _definition(c, function)["signature"]["description"] == "Words"
        names.append(c.TF_FunctionName(function))
    assert names[0].startswith("f_") and names[0] == names[1] != names[2]


@case()
def placeholder_attr_joins_the_signature(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    description = body.begin("LeakyRelu", x)
    c.TF_SetAttrPlaceholder(description, "alpha", "slope")
    function = body.to_function("f", [x], [body.finish(description)])
    assert _definition(c, function)["signature"]["attr"] == [{"name": "slope", "type": "float"}]
    host = Graph(c)
    host.add_function(function)
    assert host.run(host.op("f", host.const(-4.0), slope=0.5)) == -2


_MISTAKES: dict[str, tuple[Code, Callable[[Graph, Port, Port], Any]]] = {
    "input_index": (Code.OUT_OF_RANGE, lambda g, x, y: g.to_function("f", [x.at(2)], [y])),
    "null_input": (Code.INVALID_ARGUMENT, lambda g, x, y: g.to_function("f", [Port(None)], [y])),
    "null_output": (Code.INVALID_ARGUMENT, lambda g, x, y: g.to_function("f", [x], [Port(None)])),
    "input_twice": (Code.INVALID_ARGUMENT, lambda g, x, y: g.to_function("f", [x, x], [y])),
    "foreign_input": (Code.INVALID_ARGUMENT, lambda g, x, y: g.to_function("f", [Graph(g.c).const(1)], [y])),
    "input_not_given": (Code.INVALID_ARGUMENT, lambda g, x, y: g.to_function("f", [], [y], body=[y])),
    "output_outside_the_body": (
        Code.INVALID_ARGUMENT,
        lambda g, x, y: g.to_function("f", [x], [g.const(1)], body=[y]),
    ),
    "control_outside_the_body": (
        Code.INVALID_ARGUMENT,
        lambda g, x, y: g.to_function("f", [x], [], body=[g.op("NoOp", after=[y])]),
    ),
    "output_name_twice": (
        Code.INVALID_ARGUMENT,
        lambda g, x, y: g.to_function("f", [x], [y, y], output_names=["a", "a"]),
    ),
    "one_of_several_outputs_as_input": (
        Code.INVALID_ARGUMENT,
        lambda g, x, y: g.to_function("f", [g.op("Unpack", x, num=2)], [y]),
    ),
    "reference_input": (
        Code.INVALID_ARGUMENT,
        lambda g, x, y: g.to_function("f", [g.op("VariableV2", dtype=FLOAT, shape=shape())], [y]),
    ),
}


@case(each=_MISTAKES)
def mistake(c: Api, example: tuple[Code, Callable[[Graph, Port, Port], Any]]) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    with c.fails(example[0]) as failure:
        example[1](body, x, body.op("Neg", x))
    assert failure.result is None


@case()
def output_index_out_of_range(c: Api) -> None:
    body = Graph(c)
    x = body.placeholder("x")
    with c.fails(Code.OUT_OF_RANGE, "Node 'y' (type: 'Neg', num of outputs: 1) does not have output 1"):
        body.to_function("f", [x], [body.op("Neg", x, name="y").at(1)])


@case()
def definition_imports_again(c: Api) -> None:
    definition = _definition(c, unary_function(c, "negate", "Neg"))
    function = c.TF_FunctionImportFunctionDef(*serialized("FunctionDef", definition))
    assert (_definition(c, function), _call(c, function, 3.0)) == (definition, [-3])


@case()
def malformed_definition(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        c.TF_FunctionImportFunctionDef(b"\x00\x00\x00\x00", 4)
    assert failure.result is None


@case()
def polymorphic_definition(c: Api) -> None:
    definition = {
        "signature": {
            "name": "twice",
            "input_arg": [{"name": "x", "type_attr": "T"}],
            "output_arg": [{"name": "y", "type_attr": "T"}],
            "attr": [{"name": "T", "type": "type"}],
        },
        "node_def": [node_def("sum", "Add", "x", "x", T={"placeholder": "T"})],
        "ret": {"y": "sum:z:0"},
    }
    function = c.TF_FunctionImportFunctionDef(*serialized("FunctionDef", definition))
    assert (_call(c, function, 1.25), _call(c, function, np.int64(2**60))) == ([2.5], [2**61])


@case()
def attrs(c: Api) -> None:
    function = unary_function(c, "f", "Neg")
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_FunctionGetAttrValueProto(function, "_note", c.TF_NewBuffer())
    for text in b"first", b"second":
        c.TF_FunctionSetAttrValueProto(function, "_note", *serialized("AttrValue", {"s": text}))
        assert exported(c, "AttrValue", c.TF_FunctionGetAttrValueProto, function, "_note") == {"s": text}
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_FunctionSetAttrValueProto(function, "_note", b"\xff", 1)
    assert _definition(c, function)["attr"]["_note"] == {"s": b"second"}


@case()
def debug_string(c: Api) -> None:
    length = c.new("size_t *")
    text = c.TF_FunctionDebugString(unary_function(c, "some_name", "Neg"), length)
    assert b"some_name" in c.ffi.string(text)
    assert length[0] == len(c.ffi.string(text))
    c.free(text)


@case()
def graph_keeps_its_own_copy(c: Api) -> None:
    host, function = Graph(c), unary_function(c, "negate", "Neg")
    host.add_function(function)
    c.TF_FunctionSetAttrValueProto(function, "_later", *serialized("AttrValue", {"i": 1}))
    c.TF_DeleteFunction(function)
    assert "_later" not in host.graph_def()["library"]["function"][0].get("attr", {})
    assert host.run(host.op("negate", host.const(1.0))) == -1
    assert exported(c, "OpDef", c.TF_GraphGetOpDef, host.pointer, "negate")["name"] == "negate"


@case()
def same_name_needs_the_same_body(c: Api) -> None:
    host = Graph(c)
    host.add_function(unary_function(c, "f", "Neg"))
    host.add_function(unary_function(c, "f", "Neg"))
    with c.fails(Code.INVALID_ARGUMENT):
        host.add_function(unary_function(c, "f", "Abs"))
    assert c.TF_GraphNumFunctions(host.pointer) == 1


@case()
def name_of_an_op_is_refused(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        Graph(c).add_function(unary_function(c, "Abs", "Neg"))


@case()
def null_function_is_refused(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphCopyFunction(Graph(c).pointer, None, unary_function(c, "f", "Neg"))


@case()
def gradient_is_recorded_once(c: Api) -> None:
    host, function, gradient = Graph(c), unary_function(c, "f", "Neg"), unary_function(c, "df", "Abs")
    for given in None, gradient, gradient, None:
        c.TF_GraphCopyFunction(host.pointer, function, given)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphCopyFunction(host.pointer, function, unary_function(c, "other", "Abs"))
    assert host.graph_def()["library"]["gradient"] == [{"function_name": "f", "gradient_func": "df"}]


@case()
def functions_are_listed_and_removed(c: Api) -> None:
    host, found = Graph(c), c.new("TF_Function *[3]")
    for name in "f", "g":
        host.add_function(unary_function(c, name, "Neg"))
    assert c.TF_GraphGetFunctions(host.pointer, found, 0) == 0
    assert c.TF_GraphGetFunctions(host.pointer, found, 3) == 2
    assert {c.TF_FunctionName(c.own(function)) for function in found[0:2]} == {"f", "g"}
    c.TF_GraphRemoveFunction(host.pointer, "f")
    assert c.TF_GraphNumFunctions(host.pointer) == 1
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphRemoveFunction(host.pointer, "f")


@case()
def function_calls_function(c: Api) -> None:
    inner, body, host = unary_function(c, "square", "Square"), Graph(c), Graph(c)
    body.add_function(inner)
    x = body.placeholder()
    host.add_function(body.to_function("fourth", [x], [body.op("square", body.op("square", x))]))
    host.add_function(inner)
    assert host.run(host.op("fourth", host.const(3.0))) == 81


@case(each=["PartitionedCall", "StatefulPartitionedCall"])
def called_through_an_attr(c: Api, op: str) -> None:
    host = Graph(c)
    host.add_function(unary_function(c, "negate", "Neg"))
    assert host.run(host.op(op, [host.const(2.0)], Tout=[FLOAT], f=func("negate"))) == -2


@case()
def absent_callee_fails_the_run(c: Api) -> None:
    host = Graph(c)
    call = host.op("PartitionedCall", [host.const(2.0)], Tout=[FLOAT], f=func("absent"))
    with c.fails(None, "absent"):
        host.run(call)


@case()
def added_after_the_first_run(c: Api) -> None:
    host = Graph(c)
    x, session = host.const(2.0), Session(host)
    assert session.run([x]) == [2]
    host.add_function(unary_function(c, "negate", "Neg"))
    assert session.run([host.op("negate", x)]) == [-2]
