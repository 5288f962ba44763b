"""Collective ops among the CPU devices of one process."""

import functools
import time
from typing import Any

import numpy as np

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import CPU0, CPU1, FLOAT, Context, Graph, Session, in_thread, shape
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _together(context: Context, *ops: Any) -> list[Any]:
    futures = [in_thread(functools.partial(context.result, op)) for op in ops]
    return [future.result() for future in futures]


def _member(
    context: Context, op: str, value: Any, device: str, size: int = 2, instance: int = 1, **attrs: Any
) -> Any:
    """One device's part in a collective. The first version takes attrs where the second takes inputs."""
    if op.startswith("CollectiveReduce"):
        attrs = {"merge_op": "Add", "final_op": "Id", **attrs}
    if op.endswith("V2"):
        attrs |= {} if "Bcast" in op else {"Nordering_token": 0}
        return context.op(op, value, size, 1, instance, device=device, **attrs)
    attrs |= {"subdiv_offsets": [0]} if op == "CollectiveReduce" else {"shape": shape(*np.shape(value))}
    return context.op(op, value, device=device, group_size=size, group_key=1, instance_key=instance, **attrs)


_REDUCTIONS = {
    "sum": ("Add", "Id", [4, 6]),
    "mean": ("Add", "Div", [2, 3]),
    "product": ("Mul", "Id", [3, 5]),
    "min": ("Min", "Id", [1, 1]),
    "max": ("Max", "Id", [3, 5]),
}


@case(
    each={
        f"{op}-{name}": (op, *form)
        for op in ("CollectiveReduce", "CollectiveReduceV2")
        for name, form in _REDUCTIONS.items()
    }
)
def reduce(c: Api, example: tuple[str, str, str, list[int]]) -> None:
    op, merge, final, expected = example
    context = Context(c, cpus=2)
    members = [
        _member(context, op, value, device, merge_op=merge, final_op=final)
        for value, device in (([1.0, 5.0], CPU0), ([3.0, 1.0], CPU1))
    ]
    assert _together(context, *members) == [expected] * 2


@case(each=["CollectiveGather", "CollectiveGatherV2"])
def gather_is_in_order_of_device(c: Api, op: str) -> None:
    context = Context(c, cpus=2)
    assert (
        _together(context, _member(context, op, [[3, 4]], CPU1), _member(context, op, [[1, 2]], CPU0))
        == [[[1, 2], [3, 4]]] * 2
    )


@case()
def broadcast(c: Api) -> None:
    context = Context(c, cpus=2)
    receive = context.op(
        "CollectiveBcastRecv", device=CPU0, T=FLOAT, group_size=2, group_key=1, instance_key=1, shape=shape(2)
    )
    assert (
        _together(context, receive, _member(context, "CollectiveBcastSend", [1.0, 2.0], CPU1)) == [[1, 2]] * 2
    )


@case()
def broadcast_v2(c: Api) -> None:
    context = Context(c, cpus=2)
    receive = context.op("CollectiveBcastRecvV2", 2, 1, 1, [2], device=CPU0, T=FLOAT)
    assert (
        _together(context, receive, _member(context, "CollectiveBcastSendV2", [1.0, 2.0], CPU1))
        == [[1, 2]] * 2
    )


@case()
def instance_key_is_used_again(c: Api) -> None:
    context = Context(c, cpus=2)
    for value in 1.0, 2.0, 3.0:
        members = [_member(context, "CollectiveReduceV2", [value], device) for device in (CPU0, CPU1)]
        assert _together(context, *members) == [[2 * value]] * 2


@case()
def members_meet_inside_one_run(c: Api) -> None:
    graph = Graph(c)
    x = graph.placeholder()
    attrs: dict[str, Any] = {
        "group_size": 2,
        "group_key": 1,
        "instance_key": 1,
        "merge_op": "Add",
        "final_op": "Id",
        "subdiv_offsets": [0],
    }
    results = [
        graph.op("CollectiveReduce", graph.op(op, x, device=device), device=device, **attrs)
        for op, device in (("Neg", CPU0), ("Square", CPU1))
    ]
    assert Session(graph, device_count={"CPU": 2}).run(results, {x: [3.0]}) == [[6], [6]]


@case()
def group_of_one_needs_no_set_up(c: Api) -> None:
    context = Context(c)
    assert context.result(_member(context, "CollectiveReduceV2", [1.0, 2.0], CPU0, size=1)) == [1, 2]


@case()
def shapes_must_agree(c: Api) -> None:
    context = Context(c, cpus=2)
    members = [
        _member(context, "CollectiveReduceV2", value, device, timeout_seconds=2.0)
        for value, device in (([1.0], CPU0), ([1.0, 2.0], CPU1))
    ]
    for future in [in_thread(functools.partial(context.result, op)) for op in members]:
        with c.fails(None):
            future.result()


@case(each=["CollectiveReduce", "CollectiveReduceV2"])
def absent_member_times_out(c: Api, op: str) -> None:
    context = Context(c, cpus=2)
    with c.fails(Code.DEADLINE_EXCEEDED):
        context.execute(_member(context, op, [1.0], CPU0, timeout_seconds=0.1))


def _abort(c: Api, context: Context) -> None:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, Code.UNAVAILABLE, "peer is down")
    c.TFE_AbortCollectiveOps(context.pointer, status)
    assert (c.TF_GetCode(status), c.TF_Message(status)) == (Code.UNAVAILABLE, "peer is down")


@case()
def abort_fails_later_collectives_for_good(c: Api) -> None:
    context = Context(c)
    _abort(c, context)
    for _ in range(2):
        with c.fails(Code.UNAVAILABLE, "peer is down"):
            context.execute(_member(context, "CollectiveReduceV2", [1.0], CPU0, size=1))
        c.TFE_ContextClearCaches(context.pointer)
    assert context.value("Neg", 1) == -1


@case()
def abort_wakes_a_waiting_member(c: Api) -> None:
    context = Context(c, cpus=2)
    waiting = in_thread(lambda: context.execute(_member(context, "CollectiveReduceV2", [1.0], CPU0)))
    time.sleep(0.2)
    _abort(c, context)
    with c.fails(Code.UNAVAILABLE, "peer is down"):
        waiting.result()
