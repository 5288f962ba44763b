"""Asynchronous executors, and cancellation."""

import time
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    INT32,
    Context,
    Graph,
    endless_loop,
    handle_value,
    in_thread,
    new_handle,
    unary_function,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _use_executor(context: Context, limit: int = 0) -> Any:
    executor = context.c.TFE_NewExecutor(True, True, limit)
    context.c.TFE_ContextSetExecutorForThread(context.pointer, executor)
    return executor


def _fail(context: Context) -> Any:
    return context.call("Add", [1, 2], [1, 2, 3])[0]


def _queue(context: Context) -> Any:
    return context.call("FIFOQueueV2", component_types=[INT32], shared_name="q")[0]


@case(each={"sync": False, "async": True})
def default_executor_follows_the_options(c: Api, asynchronous: bool) -> None:
    executor = c.TFE_ContextGetExecutorForThread(Context(c, asynchronous).pointer)
    assert c.TFE_ExecutorIsAsync(executor) == asynchronous
    c.TFE_ExecutorWaitForAllPendingNodes(executor)


@case()
def executor_is_for_one_thread(c: Api) -> None:
    context = Context(c)
    original = c.TFE_ContextGetExecutorForThread(context.pointer)
    _use_executor(context)

    def is_async() -> Any:
        return c.TFE_ExecutorIsAsync(c.TFE_ContextGetExecutorForThread(context.pointer))

    assert (is_async(), in_thread(is_async).result()) == (True, False)
    c.TFE_ContextSetExecutorForThread(context.pointer, original)
    assert not is_async()


@case()
def execution_returns_before_the_op_has_run(c: Api) -> None:
    context = Context(c)
    queue = _queue(context)
    _use_executor(context)
    (pending,) = context.call("QueueDequeueV2", queue, component_types=[INT32])
    (negated,) = context.call("Neg", pending)
    assert c.TFE_TensorHandleDataType(negated) == INT32
    in_thread(lambda: context.call("QueueEnqueueV2", queue, ([4, 5],))).result()
    assert (c.TFE_TensorHandleDim(negated, 0), handle_value(c, negated)) == (2, [-4, -5])


@case(each={"unlimited": 0, "limited": 2})
def ops_keep_their_order(c: Api, limit: int) -> None:
    context = Context(c)
    executor = _use_executor(context, limit)
    variable, reads = context.variable("v", 0), []
    for _ in range(50):
        context.call("AssignAddVariableOp", variable, 1)
        reads += context.call("ReadVariableOp", variable, dtype=INT32)
    c.TFE_ExecutorWaitForAllPendingNodes(executor)
    assert [handle_value(c, read) for read in reads] == list(range(1, 51))


@case()
def pending_handles_may_be_deleted(c: Api) -> None:
    context = Context(c, asynchronous=True)
    value = new_handle(c, 0)
    for _ in range(50):
        (following,) = context.call("Add", value, 1)
        c.TFE_DeleteTensorHandle(value)
        value = following
    assert handle_value(c, value) == 50


@case()
def error_stays_until_it_is_cleared(c: Api) -> None:
    context = Context(c)
    executor = _use_executor(context)
    failed = _fail(context)
    for _ in range(2):
        with c.fails(Code.INVALID_ARGUMENT):
            c.TFE_ExecutorWaitForAllPendingNodes(executor)
    with c.fails(Code.INVALID_ARGUMENT):
        context.call("Neg", 1)
    c.TFE_ExecutorClearError(executor)
    c.TFE_ExecutorWaitForAllPendingNodes(executor)
    assert context.value("Neg", 1) == -1
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_TensorHandleResolve(failed)


@case()
def error_fails_the_ops_behind_it(c: Api) -> None:
    context = Context(c)
    queue, executor = _queue(context), _use_executor(context)
    (zero,) = context.call("QueueDequeueV2", queue, component_types=[INT32])
    context.call("Div", 1, zero)
    (unrelated,) = context.call("Neg", 1)
    in_thread(lambda: context.call("QueueEnqueueV2", queue, (0,))).result()
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_TensorHandleResolve(unrelated)
    c.TFE_ExecutorClearError(executor)


@case()
def context_wait_reports_the_error_once(c: Api) -> None:
    context = Context(c, asynchronous=True)
    _fail(context)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextAsyncWait(context.pointer)
    c.TFE_ContextAsyncWait(context.pointer)
    assert context.value("Neg", 1) == -1


@case()
def synchronous_executor_keeps_no_error(c: Api) -> None:
    context = Context(c)
    with c.fails(Code.INVALID_ARGUMENT):
        _fail(context)
    c.TFE_ContextAsyncWait(context.pointer)
    assert context.value("Neg", 1) == -1


class _Manager:
    def __init__(self, c: Api) -> None:
        self.c, self.pointer = c, c.TFE_NewCancellationManager()
        self.fired: list[tuple[int, bool, bool]] = []

    def state(self) -> tuple[bool, bool]:
        return self.c.TFE_CancellationManagerIsCancelling(
            self.pointer
        ), self.c.TFE_CancellationManagerIsCancelled(self.pointer)

    def register(self, token: int) -> Any:
        c = self.c
        callback = c.callback(
            "void(void *)",
            lambda context: self.fired.append((int(c.ffi.cast("intptr_t", context)), *self.state())),
        )
        record = c.new("TFE_CancelCallback *", [callback, c.ffi.cast("void *", token)])
        return c.TFE_CancellationManagerRegisterCallback(self.pointer, token, record, "name")

    def tokens(self, count: int) -> list[int]:
        return [self.c.TFE_CancellationManagerGetToken(self.pointer) for _ in range(count)]


@case()
def callbacks_run_once_while_cancelling(c: Api) -> None:
    manager = _Manager(c)
    assert (manager.tokens(2), manager.state()) == ([0, 1], (False, False))
    assert manager.register(0) and manager.register(1)
    for _ in range(2):
        c.TFE_CancellationManagerStartCancel(manager.pointer)
        assert (sorted(manager.fired), manager.state()) == (
            [(0, True, False), (1, True, False)],
            (False, True),
        )


@case(each=["Deregister", "TryDeregister"])
def callbacks_are_withdrawn_only_before(c: Api, how: str) -> None:
    manager, withdraw = _Manager(c), getattr(c, f"TFE_CancellationManager{how}Callback")
    first, second, late = manager.tokens(3)
    assert manager.register(first) and manager.register(second) and withdraw(manager.pointer, first)
    c.TFE_CancellationManagerStartCancel(manager.pointer)
    assert not withdraw(manager.pointer, second) and not manager.register(late)
    assert [token for token, *_ in manager.fired] == [second]


@case()
def deleting_the_manager_fires_callbacks(c: Api) -> None:
    manager = _Manager(c)
    manager.register(*manager.tokens(1))
    c.TFE_DeleteCancellationManager(manager.pointer)
    assert len(manager.fired) == 1


def _cancellable(context: Context, manager: _Manager, name: str, *inputs: Any, **attrs: Any) -> Any:
    op = context.op(name, *inputs, **attrs)
    context.c.TFE_OpSetCancellationManager(op, manager.pointer)
    return op


@case()
def cancelled_manager_stops_functions_only(c: Api) -> None:
    manager, context = _Manager(c), Context(c)
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Neg"))
    c.TFE_CancellationManagerStartCancel(manager.pointer)
    assert context.result(_cancellable(context, manager, "Neg", 1.0)) == -1
    with c.fails(Code.CANCELLED):
        context.execute(_cancellable(context, manager, "negate", 1.0))
    assert context.value("negate", 1.0) == -1


@case(each=["loop", "queue"])
def cancellation_stops_a_running_op(c: Api, what: str) -> None:
    manager, context, body = _Manager(c), Context(c), Graph(c)
    x = body.placeholder(dtype=INT32)
    body.add_function(body.to_function("forever", [x], [endless_loop(body, x)]))
    functions = c.new("TF_Function *[3]")
    c.TF_GraphGetFunctions(body.pointer, functions, 3)
    for function in functions:
        c.TFE_ContextAddFunction(context.pointer, c.own(function))
    if what == "loop":
        op = _cancellable(context, manager, "forever", 1)
    else:
        op = _cancellable(context, manager, "QueueDequeueV2", _queue(context), component_types=[INT32])
    running = in_thread(lambda: context.execute(op))
    time.sleep(0.2)
    assert not running.done()
    c.TFE_CancellationManagerStartCancel(manager.pointer)
    with c.fails(Code.CANCELLED):
        running.result()
    assert context.value("Neg", 1) == -1
