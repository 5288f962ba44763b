"""Servers, remote ops, collectives between tasks and the coordination service, all within one process."""

import functools
from typing import Any

from pytfc.conformance.api import Api, CallFailed
from pytfc.conformance.helpers import (
    FLOAT,
    Context,
    Graph,
    buffer_bytes,
    handle_value,
    in_thread,
    serialized,
    unary_function,
)
from pytfc.conformance.network import free_addresses, isolate_network
from pytfc.conformance.registry import Skip, case
from pytfc.errors import Code

_KEEP_ALIVE = 600


def _task(index: int) -> str:
    return f"/job:worker/replica:0/task:{index}"


def _device(index: int) -> str:
    return f"{_task(index)}/device:CPU:0"


class _Cluster:
    """Task 0 is the client. Stock cannot delete a server that has started, so none is deleted."""

    def __init__(self, c: Api, size: int = 3) -> None:
        if not isolate_network():
            raise Skip("no private network can be made, and a server may listen on every interface")
        self.c, self.addresses = c, dict(enumerate(free_addresses(size)))
        try:
            c.TF_NewServer(*self.server_def(1, addresses={1: "127.0.0.1:0"}))
        except CallFailed as error:
            if error.code == Code.UNIMPLEMENTED:
                raise Skip(error.message) from error
            raise

    def server_def(
        self, index: int, addresses: dict[int, str] | None = None, protocol: str = "grpc", **experimental: Any
    ) -> tuple[bytes, int]:
        tasks = [{"key": key, "value": value} for key, value in (addresses or self.addresses).items()]
        config = {"experimental": {"collective_group_leader": _task(0), **experimental}}
        return serialized(
            "ServerDef",
            {
                "cluster": {"job": [{"name": "worker", "tasks": tasks}]},
                "job_name": "worker",
                "task_index": index,
                "protocol": protocol,
                "default_session_config": config,
            },
        )

    def serve(self, index: int) -> Any:
        server = self.c.disown(self.c.TF_NewServer(*self.server_def(index)))
        self.c.TF_ServerStart(server)
        return server

    def context(self) -> Context:
        context = Context(self.c)
        self.c.disown(context.pointer)
        return context

    def connect(self) -> Context:
        for index in list(self.addresses)[1:]:
            self.serve(index)
        context = self.context()
        self.c.TFE_ContextSetServerDef(context.pointer, _KEEP_ALIVE, *self.server_def(0))
        return context

    def members(self, coordinated: bool = False) -> list[Context]:
        service = {"service_type": "standalone", "service_leader": _task(0), "enable_health_check": True}
        contexts = [self.context() for _ in self.addresses]
        extra: dict[str, Any] = {"coordination_config": service} if coordinated else {}
        _together(
            *(
                functools.partial(
                    self.c.TFE_EnableCollectiveOps, context.pointer, *self.server_def(index, **extra)
                )
                for index, context in enumerate(contexts)
            )
        )
        return contexts


def _together(*calls: Any) -> list[Any]:
    return [future.result() for future in [in_thread(call) for call in calls]]


def _run(context: Context, op: str, *inputs: Any, **attrs: Any) -> Any:
    """Stock wants room for just as many results as a remote op has."""
    return context.execute(context.op(op, *inputs, **attrs), 1)[0]


@case()
def server_def_from_text(c: Api) -> None:
    assert (
        buffer_bytes(c, c.TFE_GetServerDef("job_name: 'a' task_index: 3"))
        == serialized("ServerDef", {"job_name": "a", "task_index": 3})[0]
    )
    with c.fails(Code.INTERNAL):
        c.TFE_GetServerDef("nonsense")


@case()
def server_mistakes(c: Api) -> None:
    cluster = _Cluster(c)
    assert c.TF_ServerTarget(cluster.serve(1)).endswith(cluster.addresses[1].removeprefix("127.0.0.1"))
    for code, server_def in [
        (Code.INVALID_ARGUMENT, (b"\xff", 1)),
        (Code.NOT_FOUND, cluster.server_def(1, protocol="other")),
        (Code.INTERNAL, cluster.server_def(7)),
        (Code.UNKNOWN, cluster.server_def(1)),
    ]:
        with c.fails(code):
            c.TF_NewServer(*server_def)


@case()
def server_that_never_started_can_go(c: Api) -> None:
    server = c.TF_NewServer(*_Cluster(c).server_def(1))
    c.TF_ServerStop(server)
    c.TF_ServerJoin(server)
    c.TF_DeleteServer(server)


@case(stock="cannot stop a server")
def stopping_frees_the_port(c: Api) -> None:
    cluster = _Cluster(c)
    server = cluster.serve(1)
    joined = in_thread(lambda: c.TF_ServerJoin(server))
    c.TF_ServerStop(server)
    joined.result()
    cluster.serve(1)
    c.TF_DeleteServer(server)


@case()
def remote_ops_and_copies(c: Api) -> None:
    context = _Cluster(c).connect()
    devices = c.TFE_ContextListDevices(context.pointer)
    assert {_device(1), _device(2)} <= {
        c.TF_DeviceListName(devices, index) for index in range(c.TF_DeviceListCount(devices))
    }
    assert c.TFE_GetContextId(context.pointer) != 0
    there = c.TFE_TensorHandleCopyToDevice(context.handle([1.0, 2.0]), context.pointer, _device(1))
    square = _run(context, "Square", there, device=_device(2))
    assert (c.TFE_TensorHandleDeviceName(square), c.TFE_TensorHandleDim(square, 0)) == (_device(2), 2)
    assert handle_value(c, square) == [1, 4]
    assert context.value("Neg", square) == [-1, -4]


@case()
def remote_error_shows_in_the_result(c: Api) -> None:
    context = _Cluster(c).connect()
    with c.fails(Code.INVALID_ARGUMENT, "division by zero"):
        handle_value(c, _run(context, "Div", 1, 0, device=_device(1)))
    assert handle_value(c, _run(context, "Neg", 1.0, device=_device(2))) == -1


@case()
def remote_and_split_functions(c: Api) -> None:
    context, body = _Cluster(c).connect(), Graph(c)
    x = body.placeholder()
    result = body.op("Sub", body.op("Square", body.op("Neg", x, device=_device(1)), device=_device(2)), x)
    c.TFE_ContextAddFunction(context.pointer, body.to_function("split", [x], [result]))
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Neg"))
    assert handle_value(c, _run(context, "negate", 3.0, device=_device(1))) == -3
    assert handle_value(c, _run(context, "split", 3.0)) == 6


@case()
def liveness(c: Api) -> None:
    context = _Cluster(c).connect()
    assert c.TFE_ContextCheckAlive(context.pointer, _task(1))
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextCheckAlive(context.pointer, _task(9))


@case(each=["plain", "timeout"])
def update_keeps_the_handles_of_workers_that_stay(c: Api, form: str) -> None:
    cluster = _Cluster(c)
    context = cluster.connect()
    kept = _run(context, "Neg", 1.0, device=_device(1))
    del cluster.addresses[2]
    cluster.addresses[3] = free_addresses(1)[0]
    cluster.serve(3)
    if form == "plain":
        c.TFE_ContextUpdateServerDef(context.pointer, _KEEP_ALIVE, *cluster.server_def(0))
    else:
        c.TFE_ContextUpdateServerDefWithTimeout(context.pointer, _KEEP_ALIVE, *cluster.server_def(0), 5000)
    assert handle_value(c, _run(context, "Neg", kept, device=_device(3))) == 1
    with c.fails(Code.INVALID_ARGUMENT):
        _run(context, "Neg", 1.0, device=_device(2))


@case(each=["timeout", "retries"])
def connecting_with_a_limit(c: Api, form: str) -> None:
    cluster = _Cluster(c, 2)
    cluster.serve(1)
    context = cluster.context()
    if form == "timeout":
        c.TFE_ContextSetServerDefWithTimeout(context.pointer, _KEEP_ALIVE, *cluster.server_def(0), 5000, True)
    else:
        c.TFE_ContextSetServerDefWithTimeoutAndRetries(
            context.pointer, _KEEP_ALIVE, *cluster.server_def(0), 5000, 2, False
        )
    assert handle_value(c, _run(context, "Neg", 1.0, device=_device(1))) == -1


@case()
def local_only_context_calls_nobody(c: Api) -> None:
    cluster = _Cluster(c, 1)
    context = cluster.context()
    c.TFE_InitializeLocalOnlyContext(context.pointer, _KEEP_ALIVE, *cluster.server_def(0))
    assert context.value("Neg", 1.0) == -1


@case()
def reduction_between_tasks(c: Api) -> None:
    members = _Cluster(c).members()
    attrs = {"merge_op": "Add", "final_op": "Id", "Nordering_token": 0, "T": FLOAT}
    calls = [
        functools.partial(member.value, "CollectiveReduceV2", [float(rank), 1.0], 3, 1, 1, **attrs)
        for rank, member in enumerate(members)
    ]
    assert _together(*calls) == [[3, 3]] * 3
    c.TFE_CollectiveOpsCheckPeerHealth(members[0].pointer, _task(2), 5000)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_CollectiveOpsCheckPeerHealth(members[0].pointer, _task(9), 5000)


@case()
def store_and_barrier(c: Api) -> None:
    leader, other = (member.pointer for member in _Cluster(c, 2).members(coordinated=True))
    value = c.TF_NewBuffer()
    c.TFE_InsertConfigKeyValue(other, "folder/key", "value")
    c.TFE_GetConfigKeyValue(leader, "folder/key", 0, value)
    assert buffer_bytes(c, value) == b"value"
    with c.fails(Code.ALREADY_EXISTS):
        c.TFE_InsertConfigKeyValue(leader, "folder/key", "again")
    c.TFE_DeleteConfigKeyValue(leader, "folder")
    with c.fails(Code.DEADLINE_EXCEEDED):
        c.TFE_GetConfigKeyValue(other, "folder/key", 100, c.TF_NewBuffer())
    _together(*(functools.partial(c.TFE_WaitAtBarrier, member, "both", 5000) for member in (leader, other)))


@case()
def reported_error_fails_barriers(c: Api) -> None:
    leader, other = (member.pointer for member in _Cluster(c, 2).members(coordinated=True))
    c.TFE_GetTaskStates(leader, c.TF_NewBuffer(), c.new("TF_Status *[1]"))
    c.TFE_ReportErrorToCluster(other, Code.DATA_LOSS, "the disk is gone")
    with c.fails(None):
        c.TFE_WaitAtBarrier(leader, "both", 5000)


@case()
def coordination_must_be_enabled(c: Api) -> None:
    with c.fails(Code.FAILED_PRECONDITION):
        c.TFE_InsertConfigKeyValue(Context(c).pointer, "key", "value")
