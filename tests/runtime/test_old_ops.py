"""Ops of version 1 graphs that work only within a session's run, against stock."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import raw_ops

import pytfc
from pytfc import errors, ops
from support.twins import Twins, normal, v1


def test_tensor_arrays():
    handle, flow = raw_ops.TensorArrayV3(size=1, dtype=tf.float32, dynamic_size=True, clear_after_read=False)
    flow = raw_ops.TensorArrayScatterV3(handle=handle, indices=[2, 0], value=normal(2, 3), flow_in=flow)
    flow = raw_ops.TensorArrayWriteV3(handle=handle, index=1, value=normal(3), flow_in=flow)
    read = {"handle": handle, "flow_in": flow, "dtype": tf.float32}
    twin, twin_flow = raw_ops.TensorArrayGradV3(handle=handle, flow_in=flow, source="test")
    for _ in range(2):
        twin_flow = raw_ops.TensorArrayWriteV3(handle=twin, index=0, value=normal(3), flow_in=twin_flow)
    fetches = [
        raw_ops.TensorArrayReadV3(index=2, **read),
        raw_ops.TensorArrayGatherV3(indices=[1, 0], **read),
        *raw_ops.TensorArrayConcatV3(**read),
        raw_ops.TensorArraySizeV3(handle=handle, flow_in=flow),
        raw_ops.TensorArrayGatherV3(handle=twin, indices=[0, 1], flow_in=twin_flow, dtype=tf.float32),
    ]
    mistakes = [
        raw_ops.TensorArrayReadV3(index=3, **read),
        raw_ops.TensorArrayWriteV3(handle=handle, index=1, value=normal(3), flow_in=flow),
    ]
    with (
        tf.control_dependencies([flow]),
        tf.control_dependencies([raw_ops.TensorArrayCloseV3(handle=handle)]),
    ):
        mistakes.append(raw_ops.TensorArrayReadV3(index=0, **read))
    pieces, flow = raw_ops.TensorArrayV3(size=2, dtype=tf.float32)
    flow = raw_ops.TensorArraySplitV3(handle=pieces, value=normal(3, 2), lengths=[1, 2], flow_in=flow)
    fetches.append(raw_ops.TensorArrayReadV3(handle=pieces, index=1, flow_in=flow, dtype=tf.float32))
    twins = Twins()
    twins.run(fetches)
    for mistake in mistakes:
        twins.refuse(mistake)


def test_stacks():
    def after(step, op, **arguments):
        with tf.control_dependencies([step]):
            return op(handle=stack, **arguments)

    stack = raw_ops.StackV2(max_size=2, elem_type=tf.float32)
    full = after(raw_ops.StackPushV2(handle=stack, elem=normal(2)), raw_ops.StackPushV2, elem=normal())
    top = after(full, raw_ops.StackPopV2, elem_type=tf.float32)
    bottom = after(top, raw_ops.StackPopV2, elem_type=tf.float32)
    mistakes = [
        after(bottom, raw_ops.StackPopV2, elem_type=tf.float32),
        after(full, raw_ops.StackPushV2, elem=normal()),
        after(after(full, raw_ops.StackCloseV2), raw_ops.StackPopV2, elem_type=tf.float32),
    ]
    twins = Twins()
    twins.run([top, bottom])
    for mistake in mistakes:
        twins.refuse(mistake)


def test_a_reference_that_goes_round_a_loop():
    variable = v1.Variable(1.5, use_resource=False)
    entered = raw_ops.RefEnter(data=variable._ref(), frame_name="loop")
    merged, _ = raw_ops.RefMerge(inputs=[entered, entered])
    limit = raw_ops.Enter(data=20.0, frame_name="loop", is_constant=True)
    done, going = raw_ops.RefSwitch(data=merged, pred=raw_ops.LoopCond(input=merged < limit))
    squared = v1.assign(going, going * going)
    merged.op._update_input(1, raw_ops.RefNextIteration(data=squared))
    result = tf.identity(
        v1.get_default_graph()
        .create_op("RefIdentity", [raw_ops.RefExit(data=done)], attrs={"T": done.op.node_def.attr["T"]})
        .outputs[0]
    )
    twins = Twins()
    assert twins.run(result) > 20


def test_stateless_case():
    index, x = v1.placeholder(tf.int32, []), tf.constant(normal(2))
    branches = [tf.function(op).get_concrete_function(x) for op in (tf.sin, tf.negative)]
    result = raw_ops.StatelessCase(branch_index=index, input=[x], Tout=[tf.float32], branches=branches)
    twins = Twins()
    for chosen in 0, 1, 2, -1:
        twins.run(result, {index: chosen})


@pytest.mark.parametrize(
    "kind", [raw_ops.HashTable, raw_ops.MutableHashTable, raw_ops.MutableHashTableOfTensors]
)
def test_tables_by_reference(kind):
    row = [2] if kind is raw_ops.MutableHashTableOfTensors else []
    table = kind(key_dtype=tf.string, value_dtype=tf.int64, **({"value_shape": row} if row else {}))
    pair = {"table_handle": table, "keys": ["a"], "values": np.full([1, *row], 7, np.int64)}
    fills = (
        [raw_ops.InitializeTable]
        if kind is raw_ops.HashTable
        else [raw_ops.LookupTableImport, raw_ops.LookupTableInsert]
    )
    steps = [fill(**pair) for fill in fills]
    fetches = [
        raw_ops.LookupTableFind(
            table_handle=table, keys=["b", "a"], default_value=np.full(row, -1, np.int64)
        ),
        raw_ops.LookupTableSize(table_handle=table),
        *raw_ops.LookupTableExport(table_handle=table, Tkeys=tf.string, Tvalues=tf.int64),
    ]
    twins = Twins()
    for step in steps:
        twins.run(step)
        twins.run(fetches)


def test_table_from_a_file_by_reference(tmp_path):
    (tmp_path / "words").write_text("a\nb\n")
    table = raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
    fill = raw_ops.InitializeTableFromTextFile(
        table_handle=table, filename=str(tmp_path / "words"), key_index=-2, value_index=-1
    )
    found = raw_ops.LookupTableFind(table_handle=table, keys=["b", "c"], default_value=np.int64(-1))
    twins = Twins()
    twins.run(fill)
    twins.run(found)


@pytest.mark.parametrize(
    ("kind", "attrs"), [("FIFOQueue", {}), ("PaddingFIFOQueue", {}), ("RandomShuffleQueue", {"seed": 1})]
)
def test_queues_by_reference(kind, attrs):
    types = {"component_types": [tf.float32]}
    queue = getattr(raw_ops, kind)(shapes=[[2]], **types, **attrs)
    steps = [
        raw_ops.QueueEnqueue(handle=queue, components=[normal(2)]),
        raw_ops.QueueEnqueueMany(handle=queue, components=[normal(5, 2)]),
        raw_ops.QueueDequeue(handle=queue, **types),
        raw_ops.QueueDequeueMany(handle=queue, n=2, **types),
        raw_ops.QueueClose(handle=queue),
        [raw_ops.QueueSize(handle=queue), raw_ops.QueueIsClosed(handle=queue)],
        raw_ops.QueueDequeueUpTo(handle=queue, n=9, **types),
    ]
    twins = Twins()
    for step in steps:
        twins.run(step)


def test_temporary_variable():
    x = v1.placeholder(tf.float32, [2])
    total = v1.assign(raw_ops.TemporaryVariable(shape=[2], dtype=tf.float32, var_name="total"), x)
    result = raw_ops.DestroyTemporaryVariable(ref=v1.assign_add(total, x * x), var_name="total")
    twins = Twins()
    for _ in range(2):
        twins.run(result, {x: normal(2)})


def test_gradient_array_with_more_axes():
    handle, flow = raw_ops.TensorArrayV3(size=2, dtype=tf.float32, element_shape=[3])
    flow = raw_ops.TensorArrayScatterV3(handle=handle, indices=[0, 1], value=normal(2, 3), flow_in=flow)
    twin, flow = raw_ops.TensorArrayGradWithShape(
        handle=handle, flow_in=flow, shape_to_prepend=[4], source="a"
    )
    flow = raw_ops.TensorArrayWriteV3(handle=twin, index=1, value=normal(4, 3), flow_in=flow)
    gathered = raw_ops.TensorArrayGatherV3(handle=twin, indices=[0, 1], flow_in=flow, dtype=tf.float32)
    Twins().run(gathered)


def test_critical_section():
    counter = tf.Variable(0.0)
    lock = raw_ops.MutexLock(mutex=raw_ops.MutexV2())
    with tf.control_dependencies([lock]):
        slowly = tf.reduce_min(tf.ones([300, 300]) * counter.read_value()) + 1
        write = counter.assign(slowly, read_value=False)
    with tf.control_dependencies([write]):
        step = raw_ops.ConsumeMutexLock(mutex_lock=lock)
    value = counter.read_value()
    twins = Twins()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: twins.run(step), range(100)))
    assert twins.run(value) == 100


def test_consuming_a_lock_frees_its_mutex_once():
    with pytfc.Context(timeout=1).as_default():
        mutex = ops.MutexV2()
        first = ops.MutexLock(mutex)
        ops.ConsumeMutexLock(first)
        with ops.MutexLock(mutex):
            first.close()
            with pytest.raises(errors.DeadlineExceededError):
                ops.MutexLock(mutex)
