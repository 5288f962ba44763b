"""Running graphs."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pytfc.conformance.api import Api, Port
from pytfc.conformance.helpers import (
    CPU0,
    CPU1,
    FLOAT,
    Graph,
    Session,
    endless_loop,
    in_thread,
    new_buffer,
    new_tensor,
    parsed,
    shape,
    tensor_value,
)
from pytfc.conformance.registry import Skip, case
from pytfc.errors import Code


def _negation(c: Api) -> tuple[Graph, Port, Port]:
    graph = Graph(c)
    x = graph.placeholder("x", dims=[2])
    return graph, x, graph.op("Neg", x, name="y")


@case()
def feeds_and_fetches(c: Api) -> None:
    graph, x, y = _negation(c)
    session = Session(graph)
    assert session.run([y], {x: [1.0, 2.0]}) == [[-1, -2]]
    assert session.run([y, y], {x: [3.0, 4.0]}) == [[-3, -4]] * 2


@case()
def any_tensor_can_be_fed(c: Api) -> None:
    graph, _, y = _negation(c)
    three = graph.const(3.0)
    product, session = graph.op("Mul", y, three), Session(graph)
    assert session.run([product], {y: [1.0, 2.0]}) == [[3, 6]]
    assert session.run([product], {y: [1.0, 2.0], three: 10.0}) == [[10, 20]]


@case()
def unfed_placeholder(c: Api) -> None:
    graph, x, y = _negation(c)
    session, results = Session(graph), c.new("TF_Tensor *[1]", [new_tensor(c, 0)])
    with c.fails(Code.INVALID_ARGUMENT, "'x'"):
        c.TF_SessionRun(session.pointer, None, None, None, 0, [y], results, 1, None, 0, None)
    assert not results[0]
    assert session.run([y], {x: [1.0, 2.0]}) == [[-1, -2]]


@case()
def feed_of_the_wrong_type(c: Api) -> None:
    graph, x, y = _negation(c)
    with c.fails(Code.INVALID_ARGUMENT):
        graph.run(y, {x: [1, 2]})


@case()
def shape_of_a_feed_is_not_checked(c: Api) -> None:
    graph, x, y = _negation(c)
    assert graph.run(y, {x: [1.0, 2.0, 3.0]}) == [-1, -2, -3]


@case()
def feed_shapes_may_keep_changing(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    size, doubled, session = graph.op("Shape", x), graph.op("Add", x, x), Session(graph)
    for count in [*range(30), 1, 2, 1]:
        assert session.run([size, doubled], {x: np.ones(count, np.float32)}) == [[count], [2] * count]


@case()
def fed_placeholder_cannot_be_fetched(c: Api) -> None:
    graph, x, _ = _negation(c)
    with c.fails(Code.INVALID_ARGUMENT):
        graph.run(x, {x: [1.0, 2.0]})


@case()
def feeding_twice(c: Api) -> None:
    graph, x, y = _negation(c)
    value = new_tensor(c, [1.0, 2.0])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_SessionRun(
            Session(graph).pointer, None, [x, x], [value, value], 2, [y], [None], 1, None, 0, None
        )


@case()
def nothing_to_do(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        Session(_negation(c)[0]).run([])


@case()
def feed_is_not_overwritten(c: Api) -> None:
    graph, x, y = _negation(c)
    value = new_tensor(c, [1.0, 2.0])
    assert graph.run(graph.op("Square", y), {x: value}) == [1, 4]
    assert tensor_value(c, value) == [1, 2]


@case()
def results_of_earlier_runs_stay(c: Api) -> None:
    graph, x, y = _negation(c)
    session = Session(graph)
    results = [session.run_tensors([y], {x: [float(n)] * 2})[0] for n in range(4)]
    c.TF_DeleteSession(session.pointer)
    c.TF_DeleteGraph(graph.pointer)
    assert [tensor_value(c, result) for result in results] == [[-n, -n] for n in range(4)]


@case(stock="hands out the constant's own memory")
def writing_to_a_result_spares_the_constant(c: Api) -> None:
    graph = Graph(c)
    constant, session = graph.const([1.0, 2.0]), Session(graph)
    c.ffi.cast("float *", c.TF_TensorData(session.run_tensors([constant])[0]))[0] = 9
    assert session.run([constant]) == [[1, 2]]


@case()
def output_index_too_high(c: Api) -> None:
    graph, x, y = _negation(c)
    with c.fails(Code.OUT_OF_RANGE, "Node 'y' (type: 'Neg', num of outputs: 1) does not have output 1"):
        graph.run(y.at(1), {x: [1.0, 2.0]})


@case(each=["fetch", "feed", "value", "target"], stock="crashes")
def null_is_refused(c: Api, where: str) -> None:
    graph, x, y = _negation(c)
    given = {"fetch": y, "feed": x, "value": new_tensor(c, [1.0, 2.0]), "target": y}
    given[where] = None if where == "value" else Port(None)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_SessionRun(
            Session(graph).pointer,
            None,
            [given["feed"]],
            [given["value"]],
            1,
            [given["fetch"]],
            [None],
            1,
            [given["target"]],
            1,
            None,
        )


@case(stock="goes by name, and runs the session's own node")
def operation_of_another_graph(c: Api) -> None:
    graph, other = Graph(c), Graph(c)
    graph.const(1, "x")
    with c.fails(Code.INVALID_ARGUMENT):
        graph.run(other.const(2, "x"))


@case()
def kernel_error_names_the_node(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    total, session = graph.op("Add", x, graph.const([1.0, 2.0]), name="the_sum"), Session(graph)
    with c.fails(Code.INVALID_ARGUMENT, "the_sum"):
        session.run([total], {x: [1.0, 2.0, 3.0]})
    assert session.run([total], {x: 1.0}) == [[2, 3]]


@case()
def run_after_close(c: Api) -> None:
    graph, x, y = _negation(c)
    session = Session(graph)
    session.run([y], {x: [1.0, 2.0]})
    c.TF_CloseSession(session.pointer)
    c.TF_CloseSession(session.pointer)
    with c.fails(Code.CANCELLED):
        session.run([y], {x: [1.0, 2.0]})


@case(stock="crashes")
def closing_null(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_CloseSession(None)


@case()
def graph_may_be_deleted_first(c: Api) -> None:
    graph, x, y = _negation(c)
    session = Session(graph)
    c.TF_DeleteGraph(graph.pointer)
    assert (session.run([y], {x: [1.0, 2.0]}), c.TF_OperationName(y)) == ([[-1, -2]], "y")


@case()
def graph_may_grow(c: Api) -> None:
    graph = Graph(c)
    session, value = Session(graph), graph.const(1)
    for power in range(1, 4):
        value = graph.op("Add", value, value)
        assert session.run([value]) == [2**power]
    value = graph.op("Neg", value)
    c.TF_ExtendSession(session.pointer)
    assert session.run([value]) == [-8]


@case()
def variables_belong_to_their_session(c: Api) -> None:
    graph = Graph(c)
    handle, initialize = graph.variable("v", 1.0)
    bump, read = (
        graph.op("AssignAddVariableOp", handle, graph.const(2.0)),
        graph.op("ReadVariableOp", handle, dtype=FLOAT),
    )
    session, other = Session(graph), Session(graph)
    session.run([], targets=[initialize])
    for expected in 1, 3, 5:
        assert session.run([read]) == session.run([read]) == [expected]
        session.run([], targets=[bump])
    with c.fails(Code.FAILED_PRECONDITION):
        other.run([read])


@case()
def fetched_variable_is_a_snapshot(c: Api) -> None:
    graph = Graph(c)
    handle, initialize = graph.variable("v", [1.0])
    session = Session(graph)
    session.run([], targets=[initialize])
    (before,) = session.run_tensors([graph.op("ReadVariableOp", handle, dtype=FLOAT)])
    session.run([], targets=[graph.op("AssignAddVariableOp", handle, graph.const([2.0]))])
    assert tensor_value(c, before) == [1]


@case()
def reference_variables(c: Api) -> None:
    graph = Graph(c)
    variable = graph.op("VariableV2", dtype=FLOAT, shape=shape(2))
    assert c.TF_OperationOutputType(variable) == 100 + FLOAT
    negated, session = graph.op("Neg", variable), Session(graph)
    with c.fails(Code.FAILED_PRECONDITION):
        session.run([negated])
    assert session.run([graph.op("Assign", variable, graph.const([1.0, 2.0]))]) == [[1, 2]]
    assert session.run([graph.op("AssignAdd", variable, graph.const([1.0, 1.0]))]) == [[2, 3]]
    assert session.run([negated]) == [[-2, -3]]


@case()
def reset_closes_the_sessions(c: Api) -> None:
    graph = Graph(c)
    one, session = graph.const(1), Session(graph)
    session.run([one])
    c.TF_Reset(c.TF_NewSessionOptions(), None, 0)
    with c.fails(Code.CANCELLED):
        session.run([one])
    assert graph.run(one) == 1


@case()
def config_must_be_binary(c: Api) -> None:
    text = b"intra_op_parallelism_threads: 1"
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_SetConfig(c.TF_NewSessionOptions(), text, len(text))


@case()
def unknown_target(c: Api) -> None:
    options = c.TF_NewSessionOptions()
    c.TF_SetTarget(options, "nonsense")
    with c.fails(Code.NOT_FOUND) as failure:
        c.TF_NewSession(Graph(c).pointer, options)
    assert failure.result is None


@case()
def devices_are_listed(c: Api) -> None:
    devices = c.TF_SessionListDevices(Session(Graph(c), device_count={"CPU": 2}).pointer)
    assert [c.TF_DeviceListName(devices, index) for index in range(c.TF_DeviceListCount(devices))] == [
        CPU0,
        CPU1,
    ]
    assert (c.TF_DeviceListType(devices, 1), c.TF_DeviceListMemoryBytes(devices, 0)) == ("CPU", 256 << 20)
    assert 0 != c.TF_DeviceListIncarnation(devices, 0) != c.TF_DeviceListIncarnation(devices, 1)
    for index in -1, 2:
        with c.fails(Code.INVALID_ARGUMENT) as failure:
            c.TF_DeviceListName(devices, index)
        assert failure.result is None
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        c.TF_DeviceListMemoryBytes(devices, 2)
    assert failure.result == -1


@case()
def graph_spans_devices(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    result = graph.op("Square", graph.op("Neg", x, device="/cpu:1"), device="/device:CPU:0")
    assert Session(graph, device_count={"CPU": 2}).run([result], {x: 3.0}) == [9]


@case()
def absent_device_needs_soft_placement(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    y = graph.op("Neg", x, device="/device:GPU:0")
    with c.fails(Code.INVALID_ARGUMENT):
        graph.run(y, {x: 1.0})
    assert Session(graph, allow_soft_placement=True).run([y], {x: 1.0}) == [-1]


@case()
def created_config(c: Api) -> None:
    config = parsed(c, "Config", c.TF_CreateConfig(0, 1, 3))
    assert (config["device_count"], config["gpu_options"]) == ({"CPU": 3}, {"allow_growth": True})


@case()
def tracing_fills_step_stats(c: Api) -> None:
    graph, x, y = _negation(c)
    options, metadata = c.TF_CreateRunOptions(1), c.TF_NewBuffer()
    assert parsed(c, "RunOptions", options) == {"trace_level": 3}
    Session(graph).run([y], {x: [1.0, 2.0]}, options=options, metadata=metadata)
    stats = {
        device["device"]: device for device in parsed(c, "RunMetadata", metadata)["step_stats"]["dev_stats"]
    }
    (node,) = (node for node in stats[CPU0]["node_stats"] if node["node_name"] == "y")
    assert abs(node["all_start_micros"] / 1e6 - time.time()) < 3600


@case()
def no_step_stats_without_tracing(c: Api) -> None:
    graph, x, y = _negation(c)
    metadata = c.TF_NewBuffer()
    Session(graph).run([y], {x: [1.0, 2.0]}, options=c.TF_CreateRunOptions(0), metadata=metadata)
    assert not parsed(c, "RunMetadata", metadata).get("step_stats")


@case(each=["options", "metadata"])
def malformed_run_buffer(c: Api, argument: str) -> None:
    graph, x, y = _negation(c)
    with c.fails(Code.INVALID_ARGUMENT):
        Session(graph).run([y], {x: [1.0, 2.0]}, **{argument: c.TF_NewBufferFromString(b"\xff", 1)})


@case(each=["run", "session"])
def timeout_stops_a_loop(c: Api, scope: str) -> None:
    graph = Graph(c)
    one = graph.const(1)
    loop = endless_loop(graph, one)
    session = Session(graph, operation_timeout_in_ms=300 if scope == "session" else 0)
    options = new_buffer(c, "RunOptions", {"timeout_in_ms": 50}) if scope == "run" else None
    with c.fails(Code.DEADLINE_EXCEEDED):
        session.run([loop], options=options)


@case()
def many_threads_run_at_once(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    y, session = graph.op("MatMul", x, graph.const(2 * np.eye(8, dtype=np.float32))), Session(graph)

    def work(n: int) -> Callable[[], bool]:
        value = np.full((n, 8), n, np.float32)
        return lambda: all(session.run([y], {x: value}) == [(2 * value).tolist()] for _ in range(20))

    assert all(future.result() for future in [in_thread(work(n)) for n in range(1, 7)])


@case(stock="starts two threads")
def one_thread_means_the_callers(c: Api) -> None:
    if sys.platform != "linux":
        raise Skip("threads are counted in /proc")
    before = len(list(Path("/proc/self/task").iterdir()))
    graph = Graph(c)
    x = graph.placeholder()
    session = Session(graph, intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    session.run_tensors([graph.op("MatMul", x, x)], {x: np.ones((256, 256), np.float32)})
    assert len(list(Path("/proc/self/task").iterdir())) == before


@case(stock="hangs", timeout=5)
def forked_child_runs_its_parents_session(c: Api) -> None:
    if sys.platform == "win32":
        raise Skip("Windows has no fork")
    graph = Graph(c)
    x = graph.placeholder()
    total = graph.op("Sum", graph.op("MatMul", x, x), graph.const([0, 1]))
    session, feeds = Session(graph), {x: np.ones((256, 256), np.float32)}
    assert session.run([total], feeds) == [256**3]
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if session.run([total], feeds) == [256**3] else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
