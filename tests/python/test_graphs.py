"""Graphs, sessions and checkpoints."""

import concurrent.futures

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support.programs import DIGITS


@pytest.fixture
def graph():
    with pytfc.Graph() as graph:
        x = ops.Placeholder(dtype="float32", shape=[None, 2], name="x")
        ops.Mul(x, [1, 10], name="y")
        yield graph


def test_queries(graph):
    y = graph.output("y")
    node = y.operation
    assert (y.name, y.dtype, y.shape, node.type) == ("y:0", pytfc.float32, (None, 2), "Mul")
    assert [operation.name for operation in graph.operations] == ["x", "Const", "y"]
    assert node is graph.operation("y")
    assert node.inputs[0] is graph.output("x:0")
    assert (node.attr("T"), graph.operation("x").attr("shape")) == (pytfc.float32, (None, 2))
    assert graph.operation("Const").attr("value").tolist() == [1, 10]
    assert (y.constant_value(), (node.inputs[1] + 1).constant_value().tolist()) == (None, [2, 11])
    assert ops.Neg(y, name="y").name == "y_1:0"
    with pytest.raises(errors.NotFoundError, match="absent"):
        graph.operation("absent")


def test_a_mistake_leaves_the_graph_usable(graph):
    with pytest.raises(errors.InvalidArgumentError, match="Dimensions"):
        graph.output("x") + ops.Placeholder(dtype="float32", shape=[3])
    with pytfc.Graph().as_default(), pytest.raises(errors.InvalidArgumentError, match="another graph"):
        ops.Neg(graph.output("x"))
    with pytest.raises(errors.InvalidArgumentError, match="another graph"):
        pytfc.Session(pytfc.Graph()).run(graph.output("x"))
    assert pytfc.Session(graph).run("y", {"x": [[1, 2]]}).tolist() == [[1, 20]]


def test_export_and_import(graph):
    other = pytfc.Graph.from_graph_def(graph.to_graph_def())
    other.import_graph_def(graph.to_graph_def(), prefix="again", input_map={"x": other.output("y")})
    other.import_graph_def('node { name: "text" op: "NoOp" }')
    result = pytfc.Session(other).run({"twice": "again/y:0", "more": ["text", "y"]}, {"x": [[1, 2]]})
    assert (result["twice"].tolist(), result["more"][0]) == ([[1, 200]], None)


def test_variables_belong_to_each_session(graph):
    v = pytfc.Variable([1, 2])
    step = v.assign_add([1, 1])
    with graph.control_dependencies([step]):
        after = v.read()
    assert after.operation.control_inputs == [step]
    first, second = pytfc.Session(graph), pytfc.Session(graph)
    with pytest.raises(errors.FailedPreconditionError):
        first.run(after)
    for session in first, second:
        session.run(v.initializer)
    assert [session.run(after).tolist() for session in (first, first, second)] == [[2, 3], [3, 4], [2, 3]]


def test_a_session_outlives_its_graph_and_results_their_session(graph):
    session, x, y = pytfc.Session(graph, cpus=2), graph.output("x"), graph.output("y")
    graph.close()
    results = session.run([y, "y"], {x: [[1, 2]]})
    assert [name[-5:] for name in session.devices] == ["CPU:0", "CPU:1"]
    session.close()
    assert [result.tolist() for result in results] == [[[1, 20]]] * 2


def test_partial_runs(graph):
    extra = ops.Placeholder(dtype="float32", shape=[])
    total = graph.output("y") + extra
    with pytfc.Session(graph) as session, session.partial_run(["y", total], ["x", extra]) as run:
        assert run.run("y", {"x": [[1, 2]]}).tolist() == [[1, 20]]
        assert run.run(total, {extra: 5}).tolist() == [[6, 25]]


def test_a_blocked_run_lets_others_go_on_and_ends_with_its_session(graph):
    queue = ops.FIFOQueueV2(component_types=["int32"], shapes=[[]])
    put, (take,) = ops.QueueEnqueueV2(queue, [7]), ops.QueueDequeueV2(queue, component_types=["int32"])
    session = pytfc.Session(graph)
    with pytest.raises(errors.DeadlineExceededError):
        session.run(take, timeout=0.01)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        takers = [pool.submit(session.run, take) for _ in range(2)]
        session.run(put)
        (done,), (waiting,) = concurrent.futures.wait(takers, 60, "FIRST_COMPLETED")
        session.close()
        assert done.result() == 7
        assert isinstance(waiting.exception(60), errors.CancelledError | errors.ClosedError)


@pytest.mark.parametrize("path", ["", "variables", "variables/variables", "variables/variables.index"])
def test_the_checkpoint_of_a_model(path):
    with pytfc.CheckpointReader(DIGITS / path) as reader:
        shapes = {name: reader.spec(name).shape for name in reader}
        assert (3, 3, 1, 8) in shapes.values()
        assert {name: array.shape for name, array in reader.items()} == shapes
        assert reader.get("absent") is None


def test_the_latest_checkpoint_of_a_folder(tmp_path):
    for step in 1, 2:
        ops.SaveV2(str(tmp_path / f"model-{step}"), ["step"], [""], [np.int64(step)])
    (tmp_path / "checkpoint").write_bytes(b'\xef\xbb\xbfmodel_checkpoint_path: "/elsewhere/model-2"\r\n')
    assert pytfc.CheckpointReader(tmp_path)["step"] == 2
    with pytest.raises(errors.NotFoundError, match="model-3"):
        pytfc.CheckpointReader(tmp_path / "model-3")
