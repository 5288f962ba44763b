"""Gradients added to a graph."""

from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import Graph, Session
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _gradients(
    graph: Graph, ys: list[Port], xs: list[Port], starts: list[Port] | None = None, prefix: str = ""
) -> list[Port]:
    c, found = graph.c, graph.c.new("TF_Output[]", len(xs))
    if prefix:
        c.TF_AddGradientsWithPrefix(graph.pointer, prefix, ys, len(ys), xs, len(xs), starts, found)
    else:
        c.TF_AddGradients(graph.pointer, ys, len(ys), xs, len(xs), starts, found)
    return [Port(item.oper, item.index) for item in found]


@case()
def matmul_with_a_starting_gradient(c: Api) -> None:
    graph = Graph(c)
    a, b = graph.const([[1.0, 2.0]]), graph.const([[3.0], [4.0]])
    found = _gradients(graph, [graph.op("MatMul", a, b)], [a, b], [graph.const([[10.0]])])
    assert Session(graph).run(found) == [[[30, 40]], [[10], [20]]]


@case()
def several_results_are_summed(c: Api) -> None:
    graph = Graph(c)
    x = graph.const(3.0)
    (gradient,) = _gradients(graph, [graph.op("Square", x), graph.op("Neg", x)], [x])
    assert graph.run(gradient) == 5


@case()
def prefix_must_be_new(c: Api) -> None:
    graph = Graph(c)
    x = graph.const(3.0)
    y = graph.op("Square", x)
    assert c.TF_OperationName(*_gradients(graph, [y], [x], prefix="mine")).startswith("mine/")
    with c.fails(Code.INVALID_ARGUMENT):
        _gradients(graph, [y], [x], prefix="mine")


@case()
def op_without_a_rule(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    message = (
        "No gradient defined for op: AdjustHue. Please see https://www.tensorflow.org/code/tensorflow/cc/"
        "gradients/README.md for instructions on how to add C++ gradients."
    )
    with c.fails(Code.NOT_FOUND, message):
        _gradients(graph, [graph.op("AdjustHue", x, graph.const(0.5))], [x])


@case()
def unconnected_input(c: Api) -> None:
    graph = Graph(c)
    with c.fails(Code.INVALID_ARGUMENT):
        _gradients(graph, [graph.op("Neg", graph.const(1.0))], [graph.const(2.0)])
