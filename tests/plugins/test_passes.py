"""Optimizers and function passes on whole models, on control flow, and on functions that they bring."""

import contextlib

import numpy as np
import pytest

import pytfc
from pytfc import errors, ffi, lib, ops
from pytfc._binding import _callbacks, _proto
from pytfc._binding._calls import buffer_bytes, call
from support.programs import DIGITS


class Rewriting(pytfc.GraphOptimizer):
    def __init__(self, rewrite):
        self.rewrite, self.graphs = rewrite, []

    def optimize(self, item):
        self.graphs.append(_proto.decode("GraphDef", item.graph_def))
        return self.rewrite(item.graph_def)

    def ops_seen(self):
        return {node["op"] for graph in self.graphs for node in graph["node"]}


def with_nodes(graph_def, **fields):
    """Adds to a GraphDef, as messages merge when they are joined."""
    return graph_def + _proto.encode("GraphDef", fields)


def with_a_spare_node(graph_def):
    return with_nodes(graph_def, node=[{"name": "spare", "op": "NoOp"}])


def sin_to_cos(message):
    return message.replace(b"\x12\x03Sin", b"\x12\x03Cos")


def test_a_model_that_is_rewritten_throughout_gives_its_answers():
    image = np.random.default_rng(0).random((2, 16, 16, 1), np.float32)
    expected = pytfc.load(DIGITS)(image)
    with Rewriting(with_a_spare_node).register() as optimizer:
        model = pytfc.load(DIGITS)
        np.testing.assert_equal(model(image), expected)
        calls = len(optimizer.graphs)
        model(image[:1])
    assert len(optimizer.graphs) == calls
    assert {"Conv2D", "RestoreV2", "_Arg", "_Retval"} <= optimizer.ops_seen()
    assert not any(op.startswith("_TFC") for op in optimizer.ops_seen())


def test_loop_bodies_are_rewritten_and_their_effects_stay():
    steps = pytfc.Variable(0)

    @pytfc.function
    def run(x):
        def body(i, total):
            steps.assign_add(1)
            return i + 1, total + ops.Sin(x)

        return pytfc.while_loop(lambda i, total: i < 3, body, [0, 0.0])[1]

    with Rewriting(sin_to_cos).register():
        assert (run(pytfc.tensor(0.0)).item(), steps.numpy()) == (3, 3)


def function_def(name, op):
    argument = {"type": pytfc.float32}
    return {
        "signature": {
            "name": name,
            "input_arg": [{"name": "x", **argument}],
            "output_arg": [{"name": "y", **argument}],
        },
        "node_def": [
            {"name": "only", "op": op, "input": ["x"], "attr": {"T": argument} if op != "Inner" else {}}
        ],
        "ret": {"y": "only:y:0"},
    }


def test_an_optimizer_may_bring_functions():
    def rewrite(graph_def):
        library = {"function": [function_def("Own", "Inner"), function_def("Inner", "Exp")]}
        return with_nodes(graph_def.replace(b"\x12\x03Sin", b"\x12\x03Own"), library=library)

    def without_attrs(graph_def):
        message = _proto.decode("GraphDef", rewrite(graph_def))
        for node in message["node"]:
            if node["op"] == "Own":
                del node["attr"]
        return _proto.encode("GraphDef", message)

    with pytfc.Graph() as graph:
        x = ops.Placeholder(dtype=pytfc.float32)
        y = -ops.Sin(-x)
        with (
            Rewriting(without_attrs).register(),
            pytfc.Session(graph, fail_on_optimizer_errors=True) as session,
        ):
            assert session.run(y, {x: 0.0}) == -1


@contextlib.contextmanager
def function_pass(rewrite):
    def run(_, name, given, rewritten):
        if result := rewrite(ffi.string(name).decode(), buffer_bytes(given)):
            _callbacks.fill(rewritten, result)

    c_run = _callbacks.callback(ffi.typeof(lib.TFC_AddFunctionPass).args[0], run)
    added = call(lib.TFC_AddFunctionPass, c_run, ffi.NULL, ffi.NULL)
    try:
        yield
    finally:
        lib.TFC_DeletePass(added)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_function_passs_error_fails_that_call_alone_and_is_not_kept(asynchronous):
    refused = ["sine"]

    def rewrite(name, function_def):
        if any(word in name for word in refused):
            raise errors.DataLossError(f"{name} is refused")
        return sin_to_cos(function_def)

    with pytfc.Context(asynchronous=asynchronous) as context, function_pass(rewrite):
        count, zero = pytfc.Variable(0), pytfc.tensor(0.0)

        @pytfc.function
        def sine(x):
            return ops.Sin(x)

        @pytfc.function
        def outer(x):
            count.assign_add(1)
            return sine(x)

        for function in (sine, outer):
            with pytest.raises(errors.DataLossError, match="is refused"):
                function(zero)
                context.wait()
        assert count.numpy() == 0
        assert pytfc.function(lambda x: x + 2)(zero).item() == 2
        refused.clear()
        assert (sine(zero).item(), outer(zero).item(), count.numpy()) == (1, 1, 1)


@pytest.mark.parametrize("result", [b"\xff\xff", _proto.encode("FunctionDef", function_def("Other", "Exp"))])
def test_a_function_that_a_pass_spoils_is_an_error(result):
    with function_pass(lambda *_: result), pytest.raises(errors.InvalidArgumentError, match="A pass"):
        pytfc.function(lambda x: -x)(pytfc.tensor(1.0))


def test_a_recursive_function_is_optimized_once():
    def node(name, op, *inputs, **attrs):
        return {"name": name, "op": op, "input": list(inputs), "attr": attrs}

    count, counts = {"type": pytfc.int32}, {"list": {"type": [pytfc.int32]}}
    branches = {"then_branch": {"func": {"name": "Down"}}, "else_branch": {"func": {"name": "Stop"}}}
    one = {"tensor": {"dtype": pytfc.int32, "int_val": [1]}}
    down = [
        node("one", "Const", dtype=count, value=one),
        node("less", "Sub", "x", "one:output:0", T=count),
        node("rest", "If", "less:z:0", "less:z:0", Tcond=count, Tin=counts, Tout=counts, **branches),
        node("sum", "AddV2", "x", "rest:output:0", T=count),
    ]
    arguments = {"input_arg": [{"name": "x", **count}], "output_arg": [{"name": "y", **count}]}
    functions = [
        {"signature": {"name": "Down", **arguments}, "node_def": down, "ret": {"y": "sum:z:0"}},
        {"signature": {"name": "Stop", **arguments}, "ret": {"y": "x"}},
    ]
    nodes = [node("x", "Placeholder", dtype=count), node("y", "Down", "x")]
    graph = pytfc.Graph.from_graph_def(
        _proto.encode("GraphDef", {"node": nodes, "library": {"function": functions}})
    )
    with Rewriting(with_a_spare_node).register() as optimizer, pytfc.Session(graph) as session:
        assert session.run("y:0", {"x:0": 100}) == 5050
    assert len(optimizer.graphs) == 1
