"""Everything that threads share, used by several at once. The thread sanitizer gives these their edge."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pytfc
from pytfc import ops
from support import programs

THREADS, ROUNDS = 4, 10


def on_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS * ROUNDS)))


def test_one_model_with_changing_shapes():
    with pytfc.load(programs.DIGITS, threads=2) as model:
        ((key, spec),) = model.signature.inputs.items()

        def first_row(number):
            (result, *_) = model({key: np.ones([number % 7 + 1, *spec.shape[1:]])}).values()
            return result[0]

        first, *others = on_threads(first_row)
    np.testing.assert_allclose(others, [first] * len(others), atol=1e-4)


def test_a_session_whose_weights_change_and_whose_graph_grows():
    with (graph := pytfc.Graph()).as_default():
        weights = ops.VarHandleOp(dtype=pytfc.float32, shape=[96, 96], shared_name="w")
        ones = np.ones((96, 96), np.float32)
        ops.AssignVariableOp(weights, ones)
        start = graph.operations[-1]
        ops.AssignAddVariableOp(weights, ones)
        step = graph.operations[-1]
        x = ops.Placeholder(dtype=pytfc.float32)
        y = x @ ops.ReadVariableOp(weights, dtype=pytfc.float32)
    session = pytfc.Session(graph, threads=3)
    session.run(start)

    def work(number):
        session.run(step)
        with graph.as_default():
            negated = ops.Neg(y, name=f"negated{number}")
        return np.ptp(session.run(negated, {x: ones}))

    assert not any(on_threads(work))
    assert session.run(y, {x: ones}).min() == 96 * (1 + THREADS * ROUNDS)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_one_context_with_functions_tapes_tables_and_queues(asynchronous):
    context = pytfc.Context(threads=2, asynchronous=asynchronous)
    cube = pytfc.function(
        lambda x: pytfc.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), (0, x))[1]
    )
    with context.as_default():
        total = pytfc.Variable(0.0)
        table = ops.MutableHashTableV2(key_dtype=pytfc.int64, value_dtype=pytfc.int64)
        queue = ops.FIFOQueueV2(component_types=[pytfc.float32])

    def work(number):
        with context.as_default():
            x = pytfc.Variable(2.0)
            with pytfc.GradientTape() as tape:
                y = cube(x * 1)
            ops.QueueEnqueueV2(queue, [tape.gradient(y, x)])
            total.assign_add(ops.QueueDequeueV2(queue, component_types=[pytfc.float32])[0])
            ops.LookupTableInsertV2(table, np.int64([number]), np.int64([1]))

    on_threads(work)
    with context.as_default():
        assert (total.item(), ops.LookupTableSizeV2(table).item()) == (
            12 * THREADS * ROUNDS,
            THREADS * ROUNDS,
        )
