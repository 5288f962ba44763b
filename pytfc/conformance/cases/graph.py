"""Building graphs, walking them, and their static shapes."""

from collections.abc import Callable
from typing import Any

from pytfc._binding import _proto
from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    Graph,
    endless_loop,
    exported,
    in_thread,
    new_buffer,
    parsed,
    serialized,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code


def _inputs(c: Api, operation: Port) -> list[Port]:
    return [c.TF_OperationInput(operation.at(slot)) for slot in range(c.TF_OperationNumInputs(operation))]


def _consumers(c: Api, output: Port) -> set[Port]:
    count = c.TF_OperationOutputNumConsumers(output)
    found = c.new("TF_Input[]", count)
    assert c.TF_OperationOutputConsumers(output, found, count) == count
    return {Port(item.oper, item.index) for item in found}


def _controls(c: Api, operation: Port, side: str) -> set[Port]:
    count = getattr(c, f"TF_OperationNumControl{side}")(operation)
    found = c.new("TF_Operation *[]", count)
    assert getattr(c, f"TF_OperationGetControl{side}")(operation, found, count) == count
    return {Port(item) for item in found}


@case()
def new_graph_is_empty(c: Api) -> None:
    graph = Graph(c)
    assert graph.names() == []
    assert "node" not in graph.graph_def()
    assert c.TF_GraphNumFunctions(graph.pointer) == 0


@case()
def operation_describes_itself(c: Api) -> None:
    x = Graph(c).placeholder("scope/x", INT32)
    assert (c.TF_OperationName(x), c.TF_OperationOpType(x), c.TF_OperationDevice(x)) == (
        "scope/x",
        "Placeholder",
        "",
    )
    assert (c.TF_OperationNumInputs(x), c.TF_OperationNumOutputs(x), c.TF_OperationOutputType(x)) == (
        0,
        1,
        INT32,
    )
    assert (_consumers(c, x), _controls(c, x, "Inputs"), _controls(c, x, "Outputs")) == (set(), set(), set())


@case()
def edges_are_seen_from_both_ends(c: Api) -> None:
    graph = Graph(c)
    x, y = graph.placeholder(), graph.const(2.0)
    total = graph.op("AddN", [x, y, x])
    assert _inputs(c, total) == [x, y, x]
    assert _consumers(c, x) == {total.at(0), total.at(2)}
    assert c.TF_OperationInputType(total.at(1)) == FLOAT
    everything = c.new("TF_Output[]", 3)
    c.TF_OperationAllInputs(total, everything, 3)
    assert [Port(item.oper, item.index) for item in everything] == [x, y, x]


@case()
def short_arrays_are_not_overrun(c: Api) -> None:
    graph = Graph(c)
    x, y = graph.placeholder(), graph.placeholder()
    total = graph.op("AddN", [x, x], after=[x, y])
    consumers, controls, inputs = c.new("TF_Input[2]"), c.new("TF_Operation *[2]"), c.new("TF_Output[2]")
    assert c.TF_OperationOutputConsumers(x, consumers, 1) == 2
    assert c.TF_OperationGetControlInputs(total, controls, 1) == 2
    c.TF_OperationAllInputs(total, inputs, 1)
    assert not (consumers[1].oper or controls[1] or inputs[1].oper)


@case()
def control_edges(c: Api) -> None:
    graph = Graph(c)
    first, second = graph.op("NoOp", name="first"), graph.op("NoOp", name="second")
    last = graph.op("NoOp", after=[first, second])
    assert (_controls(c, last, "Inputs"), _controls(c, first, "Outputs")) == ({first, second}, {last})
    assert sorted(graph.node_def(last)["input"]) == ["^first", "^second"]


@case()
def list_lengths(c: Api) -> None:
    graph = Graph(c)
    axis = graph.const(0)
    parts = graph.op("Split", axis, graph.placeholder(), num_split=3)
    joined = graph.op("ConcatV2", [parts, parts.at(2)], axis)
    assert c.TF_OperationOutputListLength(parts, "output") == 3
    assert [c.TF_OperationInputListLength(joined, name) for name in ("values", "axis")] == [2, 1]
    for call in c.TF_OperationOutputListLength, c.TF_OperationInputListLength:
        with c.fails(Code.INVALID_ARGUMENT) as failure:
            call(parts, "absent")
        assert failure.result == -1


@case()
def walk_is_in_order_of_creation(c: Api) -> None:
    graph = Graph(c)
    for name in "cab":
        graph.placeholder(name)
    assert graph.names() == ["c", "a", "b"]


@case()
def lookup_takes_node_names_only(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder("x")
    assert graph.find("x") == x
    assert [c.TF_GraphOperationByName(graph.pointer, name) for name in ("x:0", "^x", "X", "")] == [None] * 4


@case()
def node_def_has_inferred_and_default_attrs(c: Api) -> None:
    graph = Graph(c)
    parts = graph.op("Unpack", graph.placeholder("x"), name="parts", num=2)
    node = graph.node_def(graph.op("Pack", [parts, parts.at(1)], name="both", device="/cpu:0"))
    assert (node["name"], node["op"], node["input"], node["device"]) == (
        "both",
        "Pack",
        ["parts", "parts:1"],
        "/cpu:0",
    )
    assert node["attr"] == {"T": {"type": FLOAT}, "N": {"i": 2}, "axis": {"i": 0}}


@case()
def locked_forms_build_too(c: Api) -> None:
    graph = Graph(c)
    operation = c.TF_FinishOperationLocked(c.TF_NewOperationLocked(graph.pointer, "NoOp", "idle"))
    assert graph.find("idle").oper == operation


_MISTAKES: dict[str, Callable[[Graph, Port], Port]] = {
    "unknown_op": lambda g, x: g.op("NoSuchOp", name="y"),
    "missing_attr": lambda g, x: g.op("Placeholder", name="y"),
    "attr_of_another_kind": lambda g, x: g.op("Placeholder", name="y", dtype=1.5),
    "attr_below_its_minimum": lambda g, x: g.op("Unpack", x, name="y", num=-1),
    "attr_not_allowed": lambda g, x: g.op("BiasAdd", x, x, name="y", data_format="WXYZ"),
    "mixed_types": lambda g, x: g.op("Add", x, g.find("integer"), name="y"),
    "mixed_list": lambda g, x: g.op("AddN", [x, g.find("integer")], name="y"),
    "type_not_allowed": lambda g, x: g.op("Tanh", g.find("integer"), name="y"),
    "type_against_attr": lambda g, x: g.op("Neg", x, name="y", T=INT32),
    "too_few_inputs": lambda g, x: g.op("Add", x, name="y"),
    "too_many_inputs": lambda g, x: g.op("Neg", x, x, name="y"),
    "one_for_a_list": lambda g, x: g.op("AddN", x, name="y"),
    "list_for_one": lambda g, x: g.op("Neg", [x], name="y"),
    "shapes_conflict": lambda g, x: g.op("Add", x, g.find("three"), name="y"),
    "wrong_rank": lambda g, x: g.op("MatMul", x, x, name="y"),
}


@case(each=_MISTAKES)
def mistake_leaves_the_graph_unchanged(c: Api, mistake: Callable[[Graph, Port], Port]) -> None:
    graph = Graph(c)
    x = graph.placeholder("x", dims=[2])
    graph.const(1, "integer")
    graph.const([1.0, 2.0, 3.0], "three")
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        mistake(graph, x)
    assert (failure.result, graph.names(), _consumers(c, x)) == (None, ["x", "integer", "three"], set())
    graph.op("Neg", x, name="y")


@case()
def duplicate_name_is_refused(c: Api) -> None:
    graph = Graph(c)
    first = graph.placeholder("x")
    with c.fails(Code.INVALID_ARGUMENT, "x"):
        graph.placeholder("x")
    assert graph.find("x") == first


@case()
def input_past_the_last_output_is_refused(c: Api) -> None:
    graph = Graph(c)
    with c.fails(None):
        graph.op("Neg", graph.placeholder("x").at(1))
    assert graph.names() == ["x"]


@case(stock="crashes")
def null_input_is_refused(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        Graph(c).op("Neg", Port(None))


@case(each=["data", "control"], stock="builds a corrupt graph")
def input_from_another_graph_is_refused(c: Api, kind: str) -> None:
    graph, foreign = Graph(c), Graph(c).placeholder()
    with c.fails(Code.INVALID_ARGUMENT):
        graph.op("Neg", foreign) if kind == "data" else graph.op("NoOp", after=[foreign])
    assert graph.names() == []


@case()
def colocation_becomes_the_class_attr(c: Api) -> None:
    graph = Graph(c)
    x, y = graph.placeholder("x"), graph.placeholder("y")
    description = graph.begin("Add", x, y)
    for other in y, x, y:
        c.TF_ColocateWith(description, other)
    assert graph.node_def(graph.finish(description))["attr"]["_class"] == {
        "list": {"s": [b"loc:@x", b"loc:@y"]}
    }


@case()
def class_attr_replaces_earlier_colocation(c: Api) -> None:
    graph = Graph(c)
    x, y = graph.placeholder("x"), graph.placeholder("y")
    description = graph.begin("Add", x, y)
    c.TF_ColocateWith(description, x)
    c.TF_SetAttrStringList(description, "_class", ["loc:@y"], [6], 1)
    assert graph.node_def(graph.finish(description))["attr"]["_class"] == {"list": {"s": [b"loc:@y"]}}


@case()
def export_wants_an_empty_buffer(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphToGraphDef(Graph(c).pointer, c.TF_NewBufferFromString(b"x", 1))


@case()
def export_imports_again(c: Api) -> None:
    graph, copy = Graph(c), Graph(c)
    x = graph.placeholder("x")
    graph.op("Mul", x, graph.const([2.0, 3.0]), name="y", after=[graph.op("NoOp")])
    buffer = c.TF_NewBuffer()
    c.TF_GraphToGraphDef(graph.pointer, buffer)
    c.TF_GraphImportGraphDef(copy.pointer, buffer, c.TF_NewImportGraphDefOptions())
    assert sorted(copy.names()) == sorted(graph.names())
    assert copy.run(copy.find("y"), {copy.find("x"): 2.0}) == [4, 6]


@case()
def versions(c: Api) -> None:
    graph = Graph(c)
    found = exported(c, "VersionDef", c.TF_GraphVersions, graph.pointer)
    assert found["producer"] > 1000
    assert graph.graph_def()["versions"] == found


@case()
def op_def(c: Api) -> None:
    graph = Graph(c)
    found = exported(c, "OpDef", c.TF_GraphGetOpDef, graph.pointer, "AddN")
    assert found["input_arg"] == [{"name": "inputs", "type_attr": "T", "number_attr": "N"}]
    assert found["attr"][0] == {"name": "N", "type": "int", "has_minimum": True, "minimum": 1}
    with c.fails(Code.NOT_FOUND, "NoSuchOp"):
        c.TF_GraphGetOpDef(graph.pointer, "NoSuchOp", c.TF_NewBuffer())


@case()
def debug_string(c: Api) -> None:
    graph, length = Graph(c), c.new("size_t *")
    graph.placeholder("some_name")
    text = c.TF_GraphDebugString(graph.pointer, length)
    assert b"some_name" in c.ffi.string(text)
    assert length[0] == len(c.ffi.string(text))
    c.free(text)


@case()
def set_shape_merges(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    assert graph.shape(x) is None
    c.TF_GraphSetTensorShape(graph.pointer, x, None, -1)
    assert graph.shape(x) is None
    for dims, merged in ([2, -1], [2, -1]), ([-1, 3], [2, 3]), ([-1, -1], [2, 3]):
        c.TF_GraphSetTensorShape(graph.pointer, x, dims, 2)
        assert graph.shape(x) == merged
    assert graph.shape(graph.op("Neg", x)) == [2, 3]


@case(each={"size": [2, 4], "rank": [2]})
def conflicting_shape_is_refused(c: Api, dims: list[int]) -> None:
    graph = Graph(c)
    x = graph.placeholder(dims=[2, 3])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphSetTensorShape(graph.pointer, x, dims, len(dims))
    assert graph.shape(x) == [2, 3]


@case()
def shape_query_wants_the_right_rank(c: Api) -> None:
    graph = Graph(c)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphGetTensorShape(graph.pointer, graph.placeholder(dims=[2, 3]), [0] * 5, 5)
    c.TF_GraphGetTensorShape(graph.pointer, graph.const(1), None, 0)


@case(stock="crashes")
def shape_of_an_absent_output(c: Api) -> None:
    graph = Graph(c)
    for output in graph.op("NoOp"), graph.const(1).at(5), graph.const(1).at(-1):
        with c.fails(Code.OUT_OF_RANGE) as failure:
            c.TF_GraphGetTensorNumDims(graph.pointer, output)
        assert failure.result == -1


@case()
def shape_of_a_foreign_output(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphGetTensorNumDims(Graph(c).pointer, Graph(c).const(1))


_INFERENCES: dict[str, tuple[Callable[[Graph, Port], Port], list[int] | None]] = {
    "broadcast": (lambda g, x: g.op("Add", x, g.placeholder(dims=[5, 1, 1])), [5, -1, 6]),
    "matmul": (lambda g, x: g.op("MatMul", x, g.placeholder(dims=[4, -1]), transpose_b=True), [-1, 4]),
    "reshape": (lambda g, x: g.op("Reshape", x, g.const([-1, 2, 3])), [-1, 2, 3]),
    "reshape_to_a_partial_shape": (lambda g, x: g.op("Reshape", g.placeholder(), g.op("Shape", x)), [-1, 6]),
    "reshape_to_a_packed_shape": (
        lambda g, x: g.op("Reshape", x, g.op("Pack", [g.placeholder(dtype=INT32, dims=[]), g.const(3)])),
        [-1, 3],
    ),
    "concat": (lambda g, x: g.op("ConcatV2", [x, x], g.const(1)), [-1, 12]),
    "sum": (lambda g, x: g.op("Sum", x, g.const(0)), [6]),
    "transpose": (lambda g, x: g.op("Transpose", x, g.const([1, 0])), [6, -1]),
    "unknown": (lambda g, x: g.op("Add", x, g.placeholder()), None),
    "variable": (lambda g, x: g.op("ReadVariableOp", g.variable("v", [1.0, 2.0])[0], dtype=FLOAT), [2]),
}


@case(each=_INFERENCES)
def shape_is_inferred(c: Api, example: tuple[Callable[[Graph, Port], Port], list[int] | None]) -> None:
    graph = Graph(c)
    assert graph.shape(example[0](graph, graph.placeholder(dims=[-1, 6]))) == example[1]


def _evaluate(graph: Graph, output: Port) -> Any:
    c = graph.c
    result = c.new("TF_Tensor **")
    return (
        tensor_value(c, c.own(result[0])) if c.TF_TryEvaluateConstant(graph.pointer, output, result) else None
    )


@case()
def constant_expression_is_evaluated(c: Api) -> None:
    graph = Graph(c)
    three = graph.const(3)
    assert _evaluate(graph, three) == 3
    assert _evaluate(graph, graph.op("Mul", graph.op("Add", three, three), three)) == 18


@case()
def known_shape_is_a_constant(c: Api) -> None:
    graph = Graph(c)
    assert _evaluate(graph, graph.op("Shape", graph.op("Neg", graph.placeholder(dims=[2, 3])))) == [2, 3]


@case()
def feeds_and_state_are_not_constants(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder(dims=[-1])
    variable = graph.op("ReadVariableOp", graph.variable("v", 1.0)[0], dtype=FLOAT)
    for output in x, graph.op("Add", x, graph.const(1.0)), graph.op("Shape", x), variable:
        assert _evaluate(graph, output) is None


@case()
def update_edge(c: Api) -> None:
    graph = Graph(c)
    one, two = graph.const(1, "one"), graph.const(2, "two")
    total = graph.op("Add", one, one)
    c.TF_UpdateEdge(graph.pointer, two, total.at(1))
    assert (_inputs(c, total), _consumers(c, one), _consumers(c, two)) == ([one, two], {total}, {total.at(1)})
    assert graph.node_def(total)["input"] in (["one", "two"], ["one", "two:0"])
    assert graph.run(total) == 3


@case()
def update_edge_to_a_later_node_exports_and_runs(c: Api) -> None:
    graph, copy = Graph(c), Graph(c)
    negated = graph.op("Neg", graph.const(1), name="negated")
    c.TF_UpdateEdge(graph.pointer, graph.const(5), negated)
    copy.load(graph.graph_def())
    assert (graph.run(negated), copy.run(copy.find("negated"))) == (-5, -5)


@case()
def update_edge_checks_shapes_and_indices(c: Api) -> None:
    graph = Graph(c)
    pair = graph.const([1, 2])
    negated = graph.op("Neg", pair)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_UpdateEdge(graph.pointer, graph.const([1, 2, 3]), negated)
    with c.fails(Code.OUT_OF_RANGE):
        c.TF_UpdateEdge(graph.pointer, pair, negated.at(1))
    assert _inputs(c, negated) == [pair]


@case()
def control_inputs_are_added_and_removed(c: Api) -> None:
    graph = Graph(c)
    first, last = graph.op("NoOp", name="first"), graph.op("NoOp")
    c.TF_AddOperationControlInput(graph.pointer, last, first)
    c.TF_AddOperationControlInput(graph.pointer, last, first)
    assert (_controls(c, last, "Inputs"), graph.node_def(last)["input"]) == ({first}, ["^first"])
    c.TF_RemoveAllControlInputs(graph.pointer, last)
    assert (_controls(c, last, "Inputs"), _controls(c, first, "Outputs")) == (set(), set())


@case()
def attrs_and_device_change_after_the_finish(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    c.TF_SetAttr(graph.pointer, x, "_note", new_buffer(c, "AttrValue", {"i": 4}))
    c.TF_SetRequestedDevice(graph.pointer, x, "/cpu:0")
    assert (graph.node_def(x)["attr"]["_note"], c.TF_OperationDevice(x)) == ({"i": 4}, "/cpu:0")
    c.TF_ClearAttr(graph.pointer, x, "_note")
    assert "_note" not in graph.node_def(x)["attr"]
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_SetAttr(graph.pointer, x, "_note", c.TF_NewBufferFromString(b"\xff", 1))


@case()
def full_type_is_exported(c: Api) -> None:
    graph, full_type = Graph(c), {"type_id": 3, "args": [{"type_id": 1000}]}
    x = graph.placeholder()
    c.TF_SetFullType(graph.pointer, x, new_buffer(c, "FullType", full_type))
    assert graph.node_def(x)["experimental_type"] == full_type


@case()
def handle_data_is_read_and_set(c: Api) -> None:
    graph = Graph(c)
    data = {"is_set": True, "shape_and_type": [{"shape": _proto.shape_message([2]), "dtype": FLOAT}]}
    assert (
        parsed(c, "HandleData", c.TF_GetHandleShapeAndType(graph.pointer, graph.variable("v", [1.0, 2.0])[0]))
        == data
    )
    handle = graph.placeholder(dtype=DType.resource)
    assert c.TF_GetHandleShapeAndType(graph.pointer, handle) is None
    c.TF_SetHandleShapeAndType(graph.pointer, handle, *serialized("HandleData", data))
    assert graph.shape(graph.op("ReadVariableOp", handle, dtype=FLOAT)) == [2]


@case()
def while_gains_an_input(c: Api) -> None:
    graph = Graph(c)
    start, extra = graph.const(1), graph.const(2)
    loop = endless_loop(graph, start)
    c.TF_SetAttr(graph.pointer, loop, "T", new_buffer(c, "AttrValue", {"list": {"type": [INT32, INT32]}}))
    c.TF_AddWhileInputHack(graph.pointer, extra, loop)
    assert _consumers(c, extra) == {loop.at(1)}
    with c.fails(Code.INTERNAL):
        c.TF_AddWhileInputHack(graph.pointer, extra, graph.op("Neg", start))


@case()
def many_threads_build_one_graph(c: Api) -> None:
    graph = Graph(c)
    x = graph.const(1)
    for future in [in_thread(lambda: [graph.op("Neg", x) for _ in range(50)]) for _ in range(4)]:
        future.result()
    assert len(_consumers(c, x)) == 200
