"""Collectives among the tasks of a cluster, and their coordination service."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import Any, Literal

from pytfc import errors, ops
from pytfc._binding import _proto
from pytfc._binding._calls import buffer_of, c_text, call, call_for_bytes, ffi, lib, milliseconds
from pytfc._binding._status import Status
from pytfc._cluster._reductions import reduction_ops
from pytfc._cluster._server import ClusterSpec, Tls, set_security, task_name
from pytfc._eager import _scope
from pytfc._eager._context import Context, default_context
from pytfc._eager._dispatch import as_values
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._graph import Output

__all__ = ["Group"]

_GROUP_KEY = 1


class Group:
    """Makes a context one member of a group of all the cluster's tasks.

    Every member calls the same collectives in the same order, with the same types and shapes. One that takes
    more than `timeout` seconds fails. After any failure all of them fail, until the members make new groups.
    With `coordinate`, the members first wait for each other, a member's death aborts the others' collectives,
    and the barriers and the store can be used. `tls` and `insecure` are as for a `Server`.
    """

    def __init__(
        self,
        cluster: ClusterSpec,
        *,
        context: Context | None = None,
        timeout: float | None = None,
        coordinate: bool = False,
        tls: Tls | None = None,
        insecure: bool = False,
    ) -> None:
        self.cluster = cluster
        self._timeout_ms = milliseconds(timeout)
        self.context = context or _scope.current().context or default_context()
        self.size = len(cluster.tasks)
        self.rank = cluster.tasks.index(cluster.name)
        self._numbers = itertools.count(1)
        self._instances: dict[Hashable, int] = {}
        service = {
            "service_type": "standalone",
            "service_leader": cluster.tasks[0],
            "enable_health_check": True,
            "cluster_register_timeout_in_ms": self._timeout_ms,
        }
        server_def = cluster.server_def(experimental={"coordination_config": service} if coordinate else None)
        set_security(self.context.pointer, tls, insecure)
        call(lib.TFE_EnableCollectiveOps, self.context.pointer, server_def, len(server_def))

    def _run(self, op: Any, value: TensorLike, kind: Hashable, receives: bool = False, **attrs: Any) -> Value:
        with self.context.as_default():
            (tensor,) = as_values([value], None)
            # An eager op ends before the next begins, so those that are alike can be one instance.
            key = object() if isinstance(tensor, Output) else (kind, tensor.dtype, tensor.shape)
            if key not in self._instances:
                self._instances[key] = next(self._numbers)
            group = self.size, _GROUP_KEY, self._instances[key]
            inputs = (*group, ops.Shape(tensor)) if receives else (tensor, *group)
            result: Value = op(
                *inputs,
                timeout_seconds=self._timeout_ms / 1000,
                **attrs,
                **({"T": tensor.dtype} if receives else {}),
            )
            return result

    def all_reduce(
        self, value: TensorLike, reduction: Literal["sum", "mean", "product", "min", "max"] = "sum"
    ) -> Value:
        merge, final = reduction_ops(reduction)
        return self._run(
            ops.CollectiveReduceV2, value, reduction, ordering_token=[], merge_op=merge, final_op=final
        )

    def all_gather(self, value: TensorLike) -> Value:
        """The members' values, joined along the first axis in order of rank."""
        return self._run(ops.CollectiveGatherV2, value, "gather", ordering_token=[])

    def broadcast(self, value: TensorLike, source: int = 0) -> Value:
        """The value of the member of rank `source`. The others' values give only the type and shape."""
        if not 0 <= source < self.size:
            raise ValueError(f"A group of {self.size} has no rank {source}")
        receives = source != self.rank
        return self._run(
            ops.CollectiveBcastRecvV2 if receives else ops.CollectiveBcastSendV2, value, source, receives
        )

    def abort(self, message: str = "The group was aborted") -> None:
        """Fails the waiting and later collectives of this member, and through them those of the others."""
        lib.TFE_AbortCollectiveOps(self.context.pointer, Status(errors.Code.ABORTED, message).pointer)

    def check_health(self, task: str, timeout: float | None = 5) -> None:
        """Raises if the task is down, does not answer in time, or has restarted since the group formed."""
        call(lib.TFE_CollectiveOpsCheckPeerHealth, self.context.pointer, c_text(task), milliseconds(timeout))

    def barrier(self, name: str) -> None:
        call(lib.TFE_WaitAtBarrier, self.context.pointer, c_text(name), self._timeout_ms)

    def put(self, key: str, value: str) -> None:
        """Stores a value under a key that has none."""
        call(lib.TFE_InsertConfigKeyValue, self.context.pointer, c_text(key), c_text(value))

    def get(self, key: str) -> str:
        """Waits until some member has stored the key."""
        return call_for_bytes(
            lib.TFE_GetConfigKeyValue, self.context.pointer, c_text(key), self._timeout_ms
        ).decode(errors="replace")

    def delete(self, key: str) -> None:
        """Deletes the key, and those below it such as `key/a`."""
        call(lib.TFE_DeleteConfigKeyValue, self.context.pointer, c_text(key))

    def report_error(self, message: str, code: int = errors.Code.INTERNAL) -> None:
        """Puts this task in error, which aborts the collectives of all."""
        call(lib.TFE_ReportErrorToCluster, self.context.pointer, code, c_text(message))

    def task_errors(self) -> dict[str, errors.Error]:
        """The tasks that the leader knows to have failed."""
        tasks = [(job, task) for job, tasks in self.cluster.jobs.items() for task in tasks]
        request = _proto.encode(
            "TaskList", {"tasks": [{"job_name": job, "task_id": task} for job, task in tasks]}
        )
        states = [Status() for _ in tasks]
        call(
            lib.TFE_GetTaskStates,
            self.context.pointer,
            buffer_of(request),
            ffi.new("TF_Status *[]", [state.pointer for state in states]),
        )
        return {
            task_name(*task): errors.from_code(state.code, state.message)
            for task, state in zip(tasks, states, strict=True)
            if not state.ok
        }
