"""Importing a GraphDef, with each option."""

from typing import Any

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    Graph,
    const_def,
    graph_def,
    new_buffer,
    node_def,
    shape,
    unary_function,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _example() -> Message:
    return graph_def(
        node_def("feed", "Placeholder", dtype=INT32),
        const_def("three", 3),
        node_def("neg", "Neg", "three", T=INT32),
    )


def _options(c: Api, **settings: Any) -> Any:
    options = c.TF_NewImportGraphDefOptions()
    for name, value in settings.items():
        getattr(c, f"TF_ImportGraphDefOptionsSet{name}")(options, value)
    return options


def _inputs(graph: Graph, name: str) -> list[str]:
    return sorted(source.removesuffix(":0") for source in graph.node_def(graph.find(name)).get("input", []))


def _returned_outputs(c: Api, results: Any) -> list[Port]:
    count, outputs = c.new("int *"), c.new("TF_Output **")
    c.TF_ImportGraphDefResultsReturnOutputs(results, count, outputs)
    return [Port(outputs[0][index].oper, outputs[0][index].index) for index in range(count[0])]


@case()
def plain(c: Api) -> None:
    graph = Graph(c)
    graph.load(_example())
    assert sorted(graph.names()) == ["feed", "neg", "three"]
    assert graph.run(graph.find("neg")) == -3


@case()
def empty(c: Api) -> None:
    graph = Graph(c)
    c.TF_GraphImportGraphDef(graph.pointer, c.TF_NewBuffer(), _options(c))
    assert graph.names() == []


@case()
def nodes_may_come_before_their_inputs(c: Api) -> None:
    graph = Graph(c)
    graph.load(graph_def(*reversed(_example()["node"])))
    assert (graph.shape(graph.find("neg")), graph.run(graph.find("neg"))) == ([], -3)


@case()
def buffer_may_go_at_once(c: Api) -> None:
    graph, values = Graph(c), list(range(5000))
    buffer = new_buffer(c, "GraphDef", graph_def(const_def("x", values)))
    c.TF_GraphImportGraphDef(graph.pointer, buffer, _options(c))
    c.ffi.memmove(buffer.data, bytes(buffer.length), buffer.length)
    c.TF_DeleteBuffer(buffer)
    assert graph.run(graph.find("x")) == values


@case()
def default_attrs_are_filled_in(c: Api) -> None:
    graph = Graph(c)
    graph.load(graph_def(const_def("a", [[2.0]]), node_def("b", "MatMul", "a", "a:0", T=FLOAT)))
    assert graph.node_def(graph.find("b"))["attr"]["transpose_a"] == {"b": False}
    assert (graph.shape(graph.find("b")), graph.run(graph.find("b"))) == ([1, 1], [[4]])


@case(each={"old": (0, None), "new": (1000, [])})
def scalar_placeholder_shape_depends_on_the_producer(c: Api, example: tuple[int, list[int] | None]) -> None:
    graph = Graph(c)
    graph.load(
        graph_def(node_def("x", "Placeholder", dtype=FLOAT, shape=shape()), versions={"producer": example[0]})
    )
    assert graph.shape(graph.find("x")) == example[1]


@case()
def recorded_output_shapes_are_used(c: Api) -> None:
    graph = Graph(c)
    graph.load(graph_def(node_def("x", "Placeholder", dtype=FLOAT, _output_shapes=[shape(-1, 4)])))
    assert graph.shape(graph.find("x")) == [-1, 4]


@case()
def op_needs_no_kernel_to_be_imported(c: Api) -> None:
    graph = Graph(c)
    graph.load(
        graph_def(node_def("x", "Placeholder", dtype=FLOAT), node_def("rnn", "CudnnRNN", *"xxxx", T=FLOAT))
    )
    assert c.TF_OperationNumOutputs(graph.find("rnn")) == 4


_BAD_NODES = {
    "unknown_op": (Code.NOT_FOUND, [node_def("b", "NoSuchOp")]),
    "name_in_the_graph": (Code.INVALID_ARGUMENT, [node_def("old", "NoOp")]),
    "name_twice": (Code.INVALID_ARGUMENT, [node_def("a", "NoOp")]),
    "malformed_name": (Code.INVALID_ARGUMENT, [node_def("b c", "NoOp")]),
    "unknown_input": (Code.INVALID_ARGUMENT, [node_def("b", "Neg", "absent", T=INT32)]),
    "unknown_control_input": (Code.INVALID_ARGUMENT, [node_def("b", "NoOp", "^absent")]),
    "control_before_data": (Code.INVALID_ARGUMENT, [node_def("b", "Neg", "^a", "a", T=INT32)]),
    "output_out_of_range": (None, [node_def("b", "Neg", "a:1", T=INT32)]),
    "wrong_input_type": (Code.INVALID_ARGUMENT, [node_def("b", "Neg", "a", T=FLOAT)]),
    "wrong_input_count": (Code.INVALID_ARGUMENT, [node_def("b", "Add", "a", T=INT32)]),
    "missing_attr": (Code.INVALID_ARGUMENT, [node_def("b", "Placeholder")]),
    "shapes_conflict": (
        Code.INVALID_ARGUMENT,
        [const_def("b", [1, 2, 3]), node_def("c", "Add", "a", "b", T=INT32)],
    ),
    "cycle": (
        Code.INVALID_ARGUMENT,
        [node_def("b", "Neg", "c", T=INT32), node_def("c", "Neg", "b", T=INT32)],
    ),
}


@case(each=_BAD_NODES)
def failure_leaves_nothing_behind(c: Api, example: tuple[Code | None, list[Message]]) -> None:
    graph = Graph(c)
    graph.op("NoOp", name="old")
    with c.fails(example[0]) as failure:
        graph.load(graph_def(const_def("a", [1, 2]), *example[1]))
    assert (failure.result, graph.names()) == (None, ["old"])


@case()
def cut_inside_a_node(c: Api) -> None:
    graph, data = Graph(c), _proto.encode("GraphDef", _example())
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphImportGraphDef(graph.pointer, c.TF_NewBufferFromString(data, 45), _options(c))
    assert graph.names() == []


@case()
def graph_for_a_later_consumer(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        Graph(c).load(graph_def(versions={"producer": 1000, "min_consumer": 10**6}))


@case(each=["in", "in/"])
def prefix(c: Api, text: str) -> None:
    graph = Graph(c)
    graph.load(_example(), _options(c, Prefix=text))
    assert sorted(graph.names()) == ["in/feed", "in/neg", "in/three"]
    assert _inputs(graph, "in/neg") == ["in/three"]


@case()
def prefix_in_use(c: Api) -> None:
    graph = Graph(c)
    graph.op("NoOp", name="in")
    graph.load(_example(), _options(c, Prefix="in", UniquifyPrefix=1))
    assert _inputs(graph, "in_1/neg") == ["in_1/three"]


@case()
def names_are_made_unique(c: Api) -> None:
    graph = Graph(c)
    for _ in range(3):
        graph.load(_example(), _options(c, UniquifyNames=1))
    assert [_inputs(graph, name) for name in ("neg", "neg_1", "neg_2")] == [
        ["three"],
        ["three_1"],
        ["three_2"],
    ]


@case()
def default_device(c: Api) -> None:
    graph = Graph(c)
    graph.load(
        graph_def(node_def("a", "NoOp"), node_def("b", "NoOp", device="/device:CPU:1")),
        _options(c, DefaultDevice="/device:CPU:0"),
    )
    assert [c.TF_OperationDevice(graph.find(name)) for name in "ab"] == ["/device:CPU:0", "/device:CPU:1"]


@case()
def colocation_follows_the_prefix(c: Api) -> None:
    graph = Graph(c)
    graph.load(
        graph_def(node_def("a", "NoOp"), node_def("b", "NoOp", _class=["loc:@a"])), _options(c, Prefix="in")
    )
    assert graph.node_def(graph.find("in/b"))["attr"]["_class"] == {"list": {"s": [b"loc:@in/a"]}}


@case()
def colocation_with_an_absent_node(c: Api) -> None:
    graph, message = Graph(c), graph_def(node_def("b", "NoOp", _class=["loc:@absent"]))
    with c.fails(Code.INVALID_ARGUMENT):
        graph.load(message)
    graph.load(message, _options(c, ValidateColocationConstraints=0))
    assert graph.names() == ["b"]


@case()
def input_mapping(c: Api) -> None:
    graph, options = Graph(c), _options(c, Prefix="in")
    seven = graph.const(7, "seven")
    c.TF_ImportGraphDefOptionsAddInputMapping(options, "three", 0, seven)
    c.TF_ImportGraphDefOptionsAddReturnOutput(options, "neg", 0)
    c.TF_ImportGraphDefOptionsAddReturnOutput(options, "three", 0)
    assert c.TF_ImportGraphDefOptionsNumReturnOutputs(options) == 2
    assert _returned_outputs(c, graph.load(_example(), options)) == [graph.find("in/neg"), seven]
    assert graph.run(graph.find("in/neg")) == -7


@case()
def input_mapping_supplies_an_absent_node(c: Api) -> None:
    graph, options = Graph(c), _options(c)
    c.TF_ImportGraphDefOptionsAddInputMapping(options, "outside", 2, graph.const(7))
    graph.load(graph_def(node_def("neg", "Neg", "outside:2", T=INT32)), options)
    assert graph.run(graph.find("neg")) == -7


@case()
def input_mapping_of_the_wrong_type(c: Api) -> None:
    graph, options = Graph(c), _options(c)
    seven = graph.const(7.0, "seven")
    c.TF_ImportGraphDefOptionsAddInputMapping(options, "three", 0, seven)
    with c.fails(Code.INVALID_ARGUMENT):
        graph.load(_example(), options)
    assert (graph.names(), c.TF_OperationOutputNumConsumers(seven)) == (["seven"], 0)


@case()
def mappings_without_a_source_are_reported(c: Api) -> None:
    graph, options = Graph(c), _options(c)
    for name, slot in ("three", 0), ("feed", 0), ("fake", 4):
        c.TF_ImportGraphDefOptionsAddInputMapping(options, name, slot, graph.const(7))
    results = graph.load(_example(), options)
    c.TF_DeleteImportGraphDefOptions(options)
    count, names, slots = c.new("int *"), c.new("char ***"), c.new("int **")
    c.TF_ImportGraphDefResultsMissingUnusedInputMappings(results, count, names, slots)
    assert (count[0], c.ffi.string(names[0][0]), slots[0][0]) == (1, b"fake", 4)


@case()
def control_dependency_goes_on_the_sources(c: Api) -> None:
    graph, options = Graph(c), _options(c)
    for name in "ab":
        c.TF_ImportGraphDefOptionsAddControlDependency(options, graph.op("NoOp", name=name))
    graph.load(_example(), options)
    assert [_inputs(graph, name) for name in ("feed", "three", "neg")] == [
        ["^a", "^b"],
        ["^a", "^b"],
        ["three"],
    ]


@case()
def control_dependency_is_remapped(c: Api) -> None:
    graph, options = Graph(c), _options(c)
    c.TF_ImportGraphDefOptionsRemapControlDependency(options, "a", graph.op("NoOp", name="mine"))
    graph.load(graph_def(node_def("a", "NoOp"), node_def("b", "NoOp", "^a")), options)
    assert _inputs(graph, "b") == ["^mine"]


@case()
def operations_are_returned(c: Api) -> None:
    graph, options = Graph(c), _options(c, Prefix="in")
    for name in "neg", "feed":
        c.TF_ImportGraphDefOptionsAddReturnOperation(options, name)
    assert c.TF_ImportGraphDefOptionsNumReturnOperations(options) == 2
    count, operations = c.new("int *"), c.new("TF_Operation ***")
    c.TF_ImportGraphDefResultsReturnOperations(graph.load(_example(), options), count, operations)
    assert [c.TF_OperationName(operations[0][index]) for index in range(count[0])] == ["in/neg", "in/feed"]


@case(
    each={
        "Output": ("Output", "absent", 0),
        "slot": ("Output", "neg", 1),
        "Operation": ("Operation", "absent"),
    }
)
def absent_return_is_refused(c: Api, request: tuple[Any, ...]) -> None:
    graph, options = Graph(c), _options(c)
    getattr(c, f"TF_ImportGraphDefOptionsAddReturn{request[0]}")(options, *request[1:])
    with c.fails(Code.INVALID_ARGUMENT):
        graph.load(_example(), options)
    assert graph.names() == []


@case()
def outputs_are_returned_in_an_array(c: Api) -> None:
    graph, options, found = Graph(c), _options(c), c.new("TF_Output[2]")
    buffer = new_buffer(c, "GraphDef", _example())
    c.TF_ImportGraphDefOptionsAddReturnOutput(options, "neg", 0)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GraphImportGraphDefWithReturnOutputs(graph.pointer, buffer, options, found, 2)
    c.TF_GraphImportGraphDefWithReturnOutputs(graph.pointer, buffer, options, found, 1)
    assert found[0].oper == graph.find("neg").oper


@case()
def functions_come_along(c: Api) -> None:
    source, graph = Graph(c), Graph(c)
    source.add_function(unary_function(c, "negate", "Neg"))
    source.op("negate", source.const(2.0), name="call")
    graph.load(source.graph_def(), _options(c, Prefix="in"))
    graph.load(source.graph_def(), _options(c, Prefix="again"))
    assert (c.TF_GraphNumFunctions(graph.pointer), graph.run(graph.find("again/call"))) == (1, -2)


@case(stock="reads the buffer as a C++ object")
def import_without_serialization_is_refused(c: Api) -> None:
    with c.fails(Code.UNIMPLEMENTED):
        c.TF_GraphImportGraphDefWithResultsNoSerialization(Graph(c).pointer, c.TF_NewBuffer(), _options(c))
