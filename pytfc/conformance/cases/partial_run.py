"""Runs whose feeds and fetches come in several calls, and the deprecated session calls."""

from collections.abc import Callable
from typing import Any

from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    CPU0,
    FLOAT,
    Graph,
    Session,
    graph_def,
    new_tensor,
    node_def,
    serialized,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


class _Partial:
    """A partial run of first = a + 2 and second = first * b."""

    def __init__(self, c: Api) -> None:
        graph = self.graph = Graph(c)
        self.c, self.a, self.b = c, graph.placeholder("a"), graph.placeholder("b")
        self.first = graph.op("Add", self.a, graph.const(2.0), name="first")
        self.second = graph.op("Mul", self.first, self.b, name="second")
        self.unlisted = graph.op("Neg", self.a)
        self.session = Session(graph)

    def start(self) -> Any:
        handle = self.c.new("char **")
        self.c.TF_SessionPRunSetup(
            self.session.pointer, [self.a, self.b], 2, [self.first, self.second], 2, None, 0, handle
        )
        text = self.c.ffi.string(handle[0])
        self.c.TF_DeletePRunHandle(handle[0])
        return text

    def step(self, handle: Any, fetches: list[Port], feeds: dict[Port, float]) -> list[Any]:
        c = self.c
        values, results = (
            [new_tensor(c, value) for value in feeds.values()],
            c.new("TF_Tensor *[]", len(fetches)),
        )
        c.TF_SessionPRun(
            self.session.pointer,
            handle,
            list(feeds),
            values,
            len(feeds),
            fetches,
            results,
            len(fetches),
            None,
            0,
        )
        return [tensor_value(c, c.own(result)) for result in results]


@case()
def values_carry_over_between_steps(c: Api) -> None:
    run = _Partial(c)
    handle = run.start()
    assert run.step(handle, [run.first], {run.a: 1.0}) == [3]
    assert run.step(handle, [run.second], {run.b: 4.0}) == [12]


@case()
def step_may_only_feed(c: Api) -> None:
    run = _Partial(c)
    handle = run.start()
    assert run.step(handle, [], {run.b: 4.0}) == []
    assert run.step(handle, [run.second, run.first], {run.a: 1.0}) == [12, 3]


@case()
def runs_interleave(c: Api) -> None:
    run = _Partial(c)
    one, two = run.start(), run.start()
    assert one != two
    assert run.step(one, [run.first], {run.a: 1.0}) + run.step(two, [run.first], {run.a: 5.0}) == [3, 7]
    assert run.step(two, [run.second], {run.b: 2.0}) + run.step(one, [run.second], {run.b: 2.0}) == [14, 6]


_MISTAKES: dict[str, Callable[[_Partial, Any], Any]] = {
    "fed_again": lambda run, handle: run.step(handle, [run.second], {run.a: 1.0, run.b: 1.0}),
    "fetched_again": lambda run, handle: run.step(handle, [run.first], {}),
    "fetch_not_set_up": lambda run, handle: run.step(handle, [run.unlisted], {}),
    "feed_not_set_up": lambda run, handle: run.step(handle, [], {run.unlisted: 1.0}),
    "feed_still_missing": lambda run, handle: run.step(handle, [run.second], {}),
    "unknown_handle": lambda run, handle: run.step(b"unknown;", [run.second], {run.b: 1.0}),
}


@case(each=_MISTAKES)
def mistake_does_not_end_the_run(c: Api, mistake: Callable[[_Partial, Any], Any]) -> None:
    run = _Partial(c)
    handle = run.start()
    run.step(handle, [run.first], {run.a: 1.0})
    with c.fails(Code.INVALID_ARGUMENT):
        mistake(run, handle)
    assert run.step(handle, [run.second], {run.b: 4.0}) == [12]


@case()
def finished_run_is_forgotten(c: Api) -> None:
    run = _Partial(c)
    handle = run.start()
    run.step(handle, [run.first, run.second], {run.a: 1.0, run.b: 1.0})
    with c.fails(Code.INVALID_ARGUMENT):
        run.step(handle, [run.first], {run.a: 1.0})


@case()
def session_may_go_with_a_run_unfinished(c: Api) -> None:
    run = _Partial(c)
    assert run.step(run.start(), [run.first], {run.a: 1.0}) == [3]
    c.TF_CloseSession(run.session.pointer)
    c.TF_DeleteSession(run.session.pointer)


def _deprecated_session(c: Api) -> Any:
    session = c.TF_NewDeprecatedSession(c.TF_NewSessionOptions())
    c.TF_ExtendGraph(session, *serialized("GraphDef", _Partial(c).graph.graph_def()))
    return session


def _run_by_name(c: Api, session: Any, fetch: str, feeds: dict[str, float]) -> Any:
    values, result = [new_tensor(c, value) for value in feeds.values()], c.new("TF_Tensor **")
    c.TF_Run(session, None, list(feeds), values, len(feeds), [fetch], result, 1, None, 0, None)
    return tensor_value(c, c.own(result[0]))


@case()
def deprecated_session_runs_by_name(c: Api) -> None:
    session = _deprecated_session(c)
    assert _run_by_name(c, session, "second:0", {"a": 1.0, "b:0": 4.0}) == 12
    with c.fails(None, "absent"):
        _run_by_name(c, session, "absent:0", {})
    assert c.TF_DeviceListName(c.TF_DeprecatedSessionListDevices(session), 0) == CPU0
    c.TF_CloseDeprecatedSession(session)
    with c.fails(Code.CANCELLED):
        _run_by_name(c, session, "first", {"a": 1.0})


@case()
def deprecated_session_is_extended(c: Api) -> None:
    session = _deprecated_session(c)
    versions = Graph(c).graph_def()["versions"]
    c.TF_ExtendGraph(
        session,
        *serialized("GraphDef", graph_def(node_def("more", "Neg", "first", T=FLOAT), versions=versions)),
    )
    assert _run_by_name(c, session, "more", {"a": 1.0}) == -3
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_ExtendGraph(
            session, *serialized("GraphDef", graph_def(node_def("more", "NoOp"), versions=versions))
        )
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_ExtendGraph(session, b"\xff", 1)


@case()
def deprecated_session_needs_a_graph(c: Api) -> None:
    with c.fails(None):
        _run_by_name(c, c.TF_NewDeprecatedSession(c.TF_NewSessionOptions()), "x", {})


@case()
def deprecated_partial_run(c: Api) -> None:
    session, handle, result = _deprecated_session(c), c.new("char **"), c.new("TF_Tensor **")
    c.TF_PRunSetup(session, ["a:0", "b:0"], 2, ["first:0", "second:0"], 2, None, 0, handle)
    for feed, fetch, expected in ("a:0", "first:0", 6), ("b:0", "second:0", 24):
        c.TF_PRun(session, handle[0], [feed], [new_tensor(c, 4.0)], 1, [fetch], result, 1, None, 0)
        assert tensor_value(c, c.own(result[0])) == expected
    c.TF_DeletePRunHandle(handle[0])
