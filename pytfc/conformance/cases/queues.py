"""FIFO queues, and runs that block."""

import time
from collections.abc import Callable
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    INT32,
    STRING,
    Context,
    Graph,
    Session,
    handle_value,
    in_thread,
    new_buffer,
    new_tensor,
    shape,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


class _Queue:
    def __init__(self, c: Api, capacity: int = 10, **config: Any) -> None:
        graph = self.graph = Graph(c)
        self.handle = graph.op("FIFOQueueV2", component_types=[INT32], shapes=[shape()], capacity=capacity)
        self.value = graph.placeholder("arg_tensor_enqueue_0", INT32)
        self.enqueue = graph.op("QueueEnqueueV2", self.handle, [self.value], name="fifo_queue_enqueue_0")
        self.dequeue = graph.op(
            "QueueDequeueV2", self.handle, component_types=[INT32], name="fifo_queue_dequeue_0"
        )
        self.session = Session(graph, **config)

    def put(self, value: Any) -> None:
        self.session.run([], {self.value: value}, targets=[self.enqueue])

    def get(self, **more: Any) -> Any:
        return self.session.run([self.dequeue], **more)[0]

    def take(self, op: str, count: int) -> Any:
        return self.session.run(
            [self.graph.op(op, self.handle, self.graph.const(count), component_types=[INT32])]
        )[0]

    def close(self, cancel: bool = False) -> None:
        self.session.run(
            [], targets=[self.graph.op("QueueCloseV2", self.handle, cancel_pending_enqueues=cancel)]
        )


def _blocked(function: Callable[[], Any]) -> Any:
    future = in_thread(function)
    time.sleep(0.15)
    assert not future.done()
    return future


@case()
def first_in_first_out(c: Api) -> None:
    queue = _Queue(c)
    for value in 3, 1, 2:
        queue.put(value)
    assert queue.session.run([queue.graph.op("QueueSizeV2", queue.handle)]) == [3]
    assert [queue.get() for _ in range(3)] == [3, 1, 2]


@case()
def batches(c: Api) -> None:
    queue = _Queue(c)
    queue.session.run(
        [], targets=[queue.graph.op("QueueEnqueueManyV2", queue.handle, [queue.graph.const([1, 2, 3, 4, 5])])]
    )
    assert queue.take("QueueDequeueManyV2", 2) == [1, 2]
    queue.close()
    with c.fails(Code.OUT_OF_RANGE):
        queue.take("QueueDequeueManyV2", 4)
    assert queue.take("QueueDequeueUpToV2", 4) == [3, 4, 5]


@case()
def element_of_the_wrong_shape(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        _Queue(c).put([1, 2])


@case()
def closed_queue_drains_then_ends(c: Api) -> None:
    queue = _Queue(c)
    queue.put(1)
    queue.close()
    with c.fails(Code.CANCELLED):
        queue.put(2)
    assert queue.session.run([queue.graph.op("QueueIsClosedV2", queue.handle)]) == [True]
    assert queue.get() == 1
    with c.fails(Code.OUT_OF_RANGE):
        queue.get()


@case()
def blocked_runs_do_not_stop_others(c: Api) -> None:
    queue = _Queue(c, intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    waiting = [in_thread(queue.get), in_thread(queue.get), _blocked(queue.get)]
    for value in range(3):
        queue.put(value)
    assert sorted(future.result() for future in waiting) == [0, 1, 2]


@case()
def blocked_step_does_not_stop_its_own_run(c: Api) -> None:
    queue = _Queue(c, intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    later = queue.graph.op("QueueEnqueueV2", queue.handle, [queue.graph.op("Neg", queue.value)])
    assert queue.session.run([queue.dequeue], {queue.value: 4}, targets=[later]) == [-4]


@case()
def full_queue_blocks_the_producer(c: Api) -> None:
    queue = _Queue(c, capacity=1)
    queue.put(1)
    waiting = _blocked(lambda: queue.put(2))
    assert (queue.get(), waiting.result(), queue.get()) == (1, None, 2)


@case()
def closing_the_queue_wakes_a_consumer(c: Api) -> None:
    queue = _Queue(c)
    waiting = _blocked(queue.get)
    queue.close()
    with c.fails(Code.OUT_OF_RANGE):
        waiting.result()


@case()
def closing_the_queue_may_cancel_a_producer(c: Api) -> None:
    queue = _Queue(c, capacity=1)
    queue.put(1)
    waiting = _blocked(lambda: queue.put(2))
    queue.close(cancel=True)
    with c.fails(Code.CANCELLED):
        waiting.result()


@case()
def closing_the_session_cancels_a_blocked_run(c: Api) -> None:
    queue = _Queue(c)
    waiting = _blocked(queue.get)
    c.TF_CloseSession(queue.session.pointer)
    with c.fails(Code.CANCELLED):
        waiting.result()


@case()
def timed_out_dequeue_takes_nothing(c: Api) -> None:
    queue = _Queue(c)
    with c.fails(Code.DEADLINE_EXCEEDED):
        queue.get(options=new_buffer(c, "RunOptions", {"timeout_in_ms": 50}))
    queue.put(5)
    assert queue.get() == 5


@case()
def error_cancels_a_blocked_step_of_the_same_run(c: Api) -> None:
    queue = _Queue(c)
    failing = queue.graph.op("Div", queue.value, queue.value)
    with c.fails(Code.INVALID_ARGUMENT):
        queue.session.run([queue.dequeue, failing], {queue.value: 0})


@case()
def named_tensors(c: Api) -> None:
    queue = _Queue(c)
    c.TF_EnqueueNamedTensor(queue.session.pointer, 0, new_tensor(c, 7))
    assert tensor_value(c, c.TF_DequeueNamedTensor(queue.session.pointer, 0)) == 7
    with c.fails(Code.INTERNAL):
        c.TF_DequeueNamedTensor(queue.session.pointer, 1)
    with c.fails(Code.INTERNAL):
        c.TF_EnqueueNamedTensor(queue.session.pointer, 1, new_tensor(c, 7))


@case()
def eager_queue(c: Api) -> None:
    context = Context(c)
    (queue,) = context.call("FIFOQueueV2", component_types=[INT32, STRING], shared_name="q")
    waiting = _blocked(lambda: context.call("QueueDequeueV2", queue, component_types=[INT32, STRING]))
    context.call("QueueEnqueueV2", queue, ([1, 2], b"text"))
    assert [handle_value(c, handle) for handle in waiting.result()] == [[1, 2], b"text"]
