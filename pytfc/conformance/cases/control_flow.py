"""Loops and conditionals, in both styles."""

from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import BOOL, FLOAT, INT32, Graph, Session, func, unary_function
from pytfc.conformance.registry import case
from pytfc.errors import Code


class _Loop:
    def __init__(self, outer: Graph, inputs: list[Port], name: str = "loop") -> None:
        c = self.c = outer.c
        self.params = c.new("TF_WhileParams *", c.TF_NewWhile(outer.pointer, inputs, len(inputs)))
        self.params.name = c.new("char[]", name.encode())
        self.condition, self.body = Graph(c, self.params.cond_graph), Graph(c, self.params.body_graph)
        self.tested = [Port(item.oper, item.index) for item in self.params.cond_inputs[0 : len(inputs)]]
        self.values = [Port(item.oper, item.index) for item in self.params.body_inputs[0 : len(inputs)]]

    def first_below(self, limit: int) -> Port:
        return self.condition.op("Less", self.tested[0], self.condition.const(limit))

    def plus(self, value: Port, step: int) -> Port:
        return self.body.op("Add", value, self.body.const(step))

    def finish(self, condition: Port | None, results: list[Port]) -> list[Port]:
        if condition:
            self.params.cond_output = list(condition)
        for index, result in enumerate(results):
            self.params.body_outputs[index] = list(result)
        outputs = self.c.new("TF_Output[]", len(self.values))
        self.c.TF_FinishWhile(self.params, outputs)
        return [Port(item.oper, item.index) for item in outputs]


def _count_to_ten(graph: Graph, start: Port, name: str = "loop") -> Port:
    loop = _Loop(graph, [start], name)
    return loop.finish(loop.first_below(10), [loop.plus(loop.values[0], 3)])[0]


@case()
def new_loop_starts_unset(c: Api) -> None:
    graph = Graph(c)
    params = c.new(
        "TF_WhileParams *", c.TF_NewWhile(graph.pointer, [graph.const(1, "a"), graph.const(2.0, "b")], 2)
    )
    assert params.ninputs == 2
    assert not (params.name or params.cond_output.oper or params.body_outputs[1].oper)
    assert [c.TF_OperationOutputType(params.body_inputs[index]) for index in range(2)] == [INT32, FLOAT]
    c.TF_AbortWhile(params)
    assert graph.names() == ["a", "b"]


@case()
def loop_runs_zero_or_more_times(c: Api) -> None:
    graph = Graph(c)
    start = graph.placeholder(dtype=INT32)
    end, session = _count_to_ten(graph, start), Session(graph)
    assert [session.run([end], {start: value})[0] for value in (0, 8, 50)] == [12, 11, 50]


@case()
def loop_carries_several_values(c: Api) -> None:
    graph = Graph(c)
    loop = _Loop(graph, [graph.const(0), graph.const(0), graph.const(1)])
    count, a, b = loop.values
    results = loop.finish(loop.first_below(20), [loop.plus(count, 1), b, loop.body.op("Add", a, b)])
    assert Session(graph).run(results) == [20, 6765, 10946]


@case()
def loops_nest(c: Api) -> None:
    graph = Graph(c)
    outer = _Loop(graph, [graph.const(0), graph.const(0)], "outer")
    count, total = outer.values
    total = outer.body.op("Add", total, _count_to_ten(outer.body, count, "inner"))
    assert Session(graph).run(outer.finish(outer.first_below(3), [outer.plus(count, 1), total])) == [
        3,
        12 + 10 + 11,
    ]


@case()
def loops_follow_each_other(c: Api) -> None:
    graph = Graph(c)
    first = _count_to_ten(graph, graph.const(0), "first")
    assert graph.run(_count_to_ten(graph, graph.op("Neg", first), "second")) == 12


@case()
def loop_survives_export(c: Api) -> None:
    graph, copy = Graph(c), Graph(c)
    graph.op("Identity", _count_to_ten(graph, graph.const(1)), name="end")
    message = graph.graph_def()
    assert {"Enter", "Merge", "LoopCond", "Switch", "NextIteration", "Exit"} <= {
        node["op"] for node in message["node"]
    }
    copy.load(message)
    assert copy.run(copy.find("end")) == 10


@case()
def loop_inside_a_function(c: Api) -> None:
    body, host = Graph(c), Graph(c)
    x = body.placeholder(dtype=INT32)
    host.add_function(body.to_function("f", [x], [_count_to_ten(body, x)]))
    assert host.run(host.op("f", host.const(2))) == 11


@case()
def loop_needs_an_input(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_NewWhile(Graph(c).pointer, None, 0)


@case(each=["condition", "body", "name"])
def unset_field_is_refused(c: Api, field: str) -> None:
    graph = Graph(c)
    loop = _Loop(graph, [graph.const(0)])
    if field == "name":
        loop.params.name = c.ffi.NULL
    with c.fails(Code.INVALID_ARGUMENT):
        loop.finish(
            None if field == "condition" else loop.first_below(1), [] if field == "body" else loop.values
        )


@case()
def condition_must_be_a_bool(c: Api) -> None:
    graph = Graph(c)
    loop = _Loop(graph, [graph.const(0)])
    with c.fails(Code.INVALID_ARGUMENT):
        loop.finish(loop.tested[0], loop.values)


@case()
def body_output_must_be_of_the_body_graph(c: Api) -> None:
    graph = Graph(c)
    start = graph.const(0, "start")
    loop = _Loop(graph, [start])
    with c.fails(Code.INVALID_ARGUMENT):
        loop.finish(loop.first_below(1), [start])


@case()
def switch_and_merge_run_one_branch(c: Api) -> None:
    graph = Graph(c)
    flag = graph.placeholder(dtype=BOOL)
    sides = graph.op("Switch", graph.const(0), flag)
    failing = graph.op("Div", graph.const(1), sides.at(1))
    merged, session = graph.op("Merge", [graph.op("Sub", sides, graph.const(5)), failing]), Session(graph)
    assert session.run([merged, merged.at(1)], {flag: False}) == [-5, 0]
    with c.fails(Code.INVALID_ARGUMENT):
        session.run([merged], {flag: True})


@case()
def untaken_branch_cannot_be_fetched(c: Api) -> None:
    graph = Graph(c)
    flag = graph.placeholder(dtype=BOOL)
    with c.fails(Code.INVALID_ARGUMENT):
        graph.run(graph.op("Neg", graph.op("Switch", graph.const(1), flag)), {flag: True})


@case(each=["If", "StatelessIf"])
def functional_conditional(c: Api, op: str) -> None:
    graph = Graph(c)
    graph.add_function(unary_function(c, "negate", "Neg"))
    graph.add_function(unary_function(c, "square", "Square"))
    flag = graph.placeholder(dtype=BOOL)
    result = graph.op(
        op, flag, [graph.const(3.0)], Tout=[FLOAT], then_branch=func("negate"), else_branch=func("square")
    )
    assert [graph.run(result, {flag: value}) for value in (True, False)] == [-3, 9]


@case()
def case_takes_the_last_branch_by_default(c: Api) -> None:
    graph = Graph(c)
    graph.add_function(unary_function(c, "negate", "Neg"))
    graph.add_function(unary_function(c, "square", "Square"))
    index = graph.placeholder(dtype=INT32)
    result = graph.op(
        "Case", index, [graph.const(3.0)], Tout=[FLOAT], branches=[func("negate"), func("square")]
    )
    assert [graph.run(result, {index: value}) for value in (0, 1, 7, -1)] == [-3, 9, 9, 9]


@case(each=["While", "StatelessWhile"])
def functional_loop(c: Api, op: str) -> None:
    graph, condition = Graph(c), Graph(c)
    x = condition.placeholder()
    graph.add_function(condition.to_function("small", [x], [condition.op("Less", x, condition.const(100.0))]))
    graph.add_function(unary_function(c, "square", "Square"))
    assert graph.run(graph.op(op, [graph.const(2.0)], cond=func("small"), body=func("square"))) == 256


@case(stock="builds a backward loop whose frames its own sessions refuse")
def gradient_through_a_loop(c: Api) -> None:
    graph = Graph(c)
    start = graph.placeholder(dtype=INT32)
    loop = _Loop(graph, [start])
    (end,) = loop.finish(loop.first_below(10), [loop.body.op("Add", loop.values[0], loop.values[0])])
    found = c.new("TF_Output[]", 1)
    c.TF_AddGradients(graph.pointer, [end], 1, [start], 1, None, found)
    ports, session = [end, Port(found[0].oper, found[0].index)], Session(graph)
    assert [session.run(ports, {start: value}) for value in (3, 20)] == [[12, 4], [20, 1]]
