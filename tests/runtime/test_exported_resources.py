"""The resources of a graph that we export stay apart in stock."""

import tensorflow as tf

import pytfc
from pytfc import ops
from support.twins import v1


def stock_session(graph):
    tf.import_graph_def(v1.GraphDef.FromString(graph.to_graph_def()), name="")
    return v1.Session()


def test_variables():
    with pytfc.Graph() as graph:
        variables = [pytfc.Variable(float(value)) for value in range(2)]
        handles = [ops.VarHandleOp(dtype=pytfc.float32, shape=[]) for _ in range(2)]
        writes = [variable.initializer for variable in variables]
        writes += [ops.AssignVariableOp(handle, 2.0 + index) for index, handle in enumerate(handles)]
        reads = [variable.read() for variable in variables]
        reads += [ops.ReadVariableOp(handle, dtype=pytfc.float32) for handle in handles]
        session = stock_session(graph)
    session.run([write.name for write in writes])
    assert session.run([read.name for read in reads]) == [0, 1, 2, 3]


def test_tables_and_queues():
    with pytfc.Graph() as graph:
        tables = [ops.MutableHashTableV2(key_dtype=pytfc.string, value_dtype=pytfc.float32) for _ in range(2)]
        queues = [ops.FIFOQueueV2(component_types=[pytfc.float32]) for _ in range(2)]
        writes = [ops.LookupTableInsertV2(tables[0], ["a"], [1.0]), ops.QueueEnqueueV2(queues[0], [1.0])]
        sizes = [*map(ops.LookupTableSizeV2, tables), *map(ops.QueueSizeV2, queues)]
        session = stock_session(graph)
    session.run([write.name for write in writes])
    assert session.run([size.name for size in sizes]) == [1, 0, 1, 0]


def test_summary_writers(tmp_path):
    with pytfc.Graph() as graph:
        folders = [str(tmp_path / name) for name in "ab"]
        opens = [ops.CreateSummaryFileWriter(ops.SummaryWriter(), folder, 0, 0, "") for folder in folders]
        session = stock_session(graph)
    for operation in opens:
        session.run(operation.name)
    assert sorted(path.parent.name for path in tmp_path.glob("*/events*")) == ["a", "b"]
