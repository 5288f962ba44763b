"""Eager contexts, their executors, and cancellation."""

from __future__ import annotations

import operator
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pytfc._binding import _proto
from pytfc._binding._calls import Owner, Pointer, c_text, call, device_names, lib, milliseconds, own
from pytfc._binding._status import Status
from pytfc._eager._scope import Selectable
from pytfc._model._confinement import Confined, confine

if TYPE_CHECKING:
    from pytfc._cluster._server import ClusterSpec, Tls

_POLICIES = {
    "explicit": lib.TFE_DEVICE_PLACEMENT_EXPLICIT,
    "warn": lib.TFE_DEVICE_PLACEMENT_WARN,
    "silent": lib.TFE_DEVICE_PLACEMENT_SILENT,
    "silent_for_int32": lib.TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32,
}
_MAX_COUNT = 1024

Precision: TypeAlias = Literal["float32", "int8"]


def checked_count(name: str, count: int) -> int:
    if not 1 <= operator.index(count) <= _MAX_COUNT:
        raise ValueError(f"{name} must be from 1 to {_MAX_COUNT}, but is {count}")
    return count


def strict_config() -> tuple[bytes, int]:
    """The arguments that set a ConfigProto under which a graph optimizer's error fails the run."""
    data = _proto.encode("Config", {"graph_options": {"rewrite_options": {"fail_on_optimizer_errors": True}}})
    return data, len(data)


def thread_count(threads: int | None) -> int:
    return 0 if threads is None or threads == 0 else checked_count("threads", threads)


def set_precision(setter: Any, options: Pointer, precision: Precision | None) -> None:
    if precision is not None:
        call(setter, options, c_text(precision))


class Executor(Owner):
    """Runs the ops of a thread in order. After an error, an asynchronous one fails until `clear_error()`.

    With `max_pending` ops waiting to run, the next one blocks; 0 means no limit.
    """

    def __init__(self, asynchronous: bool = True, *, max_pending: int = 0) -> None:
        self._pointer = own(
            lib.TFE_NewExecutor(bool(asynchronous), True, max_pending), lib.TFE_DeleteExecutor
        )

    @property
    def asynchronous(self) -> bool:
        return bool(lib.TFE_ExecutorIsAsync(self.pointer))

    def wait(self) -> None:
        """Waits for the pending ops, and raises their first error."""
        call(lib.TFE_ExecutorWaitForAllPendingNodes, self.pointer)

    def clear_error(self) -> None:
        lib.TFE_ExecutorClearError(self.pointer)


class CancellationManager(Selectable):
    """Stops the calls and the long or blocking ops of its `with` block, from any thread. Closing cancels."""

    _field = "cancellation"

    def __init__(self) -> None:
        self._pointer = own(lib.TFE_NewCancellationManager(), lib.TFE_DeleteCancellationManager)

    def cancel(self) -> None:
        lib.TFE_CancellationManagerStartCancel(self.pointer)

    @property
    def cancelled(self) -> bool:
        return bool(lib.TFE_CancellationManagerIsCancelled(self.pointer))

    def close(self) -> None:
        manager, self._pointer = self._pointer, None
        if manager is not None:
            lib.TFE_CancellationManagerStartCancel(manager)


class Context(Selectable):
    """Holds the devices, functions and resources of eager ops.

    `threads` is all that one op or function may use (None: one for each core), and `timeout` is its limit in
    seconds. `cpus` is the number of logical devices. `placement` says what happens to an input on another
    device than its op; with `soft_placement`, an op placed on an absent device runs on the CPU.
    If `confined`, ops use no file, or only read in the folder given, and it joins no cluster.
    With `precision="int8"`, functions round their weights to 8 bits, and nothing can be trained or saved.
    """

    _field = "context"

    def __init__(
        self,
        *,
        threads: int | None = None,
        timeout: float | None = None,
        cpus: int = 1,
        asynchronous: bool = False,
        placement: Literal["explicit", "warn", "silent", "silent_for_int32"] = "silent",
        soft_placement: bool = False,
        fail_on_optimizer_errors: bool = False,
        confined: Confined = False,
        precision: Precision | None = None,
    ) -> None:
        if placement not in _POLICIES:
            raise ValueError(f"placement must be one of {', '.join(_POLICIES)}, but is {placement!r}")
        options = own(lib.TFE_NewContextOptions(), lib.TFE_DeleteContextOptions)
        if fail_on_optimizer_errors:
            call(lib.TFE_ContextOptionsSetConfig, options, *strict_config())
        confine(lib.TFC_ContextOptionsConfine, options, confined)
        set_precision(lib.TFC_ContextOptionsSetPrecision, options, precision)
        lib.TFC_ContextOptionsSetThreads(options, thread_count(threads))
        lib.TFC_ContextOptionsSetTimeout(options, milliseconds(timeout))
        lib.TFC_ContextOptionsSetCpuDevices(options, checked_count("cpus", cpus))
        lib.TFE_ContextOptionsSetAsync(options, bool(asynchronous))
        lib.TFE_ContextOptionsSetDevicePlacementPolicy(options, _POLICIES[placement])
        self._pointer = own(call(lib.TFE_NewContext, options), lib.TFE_DeleteContext)
        call(lib.TFE_ContextSetSoftDevicePlacement, self._pointer, bool(soft_placement))
        # TFE_Ops that have their device and attrs set, ready to run on any inputs.
        self._ops: dict[Hashable, Pointer] = {}

    @property
    def devices(self) -> list[str]:
        return device_names(call(lib.TFE_ContextListDevices, self.pointer))

    @property
    def executor(self) -> Executor:
        """The executor of the calling thread. It may be assigned."""
        executor = Executor.__new__(Executor)
        executor._pointer = own(lib.TFE_ContextGetExecutorForThread(self.pointer), lib.TFE_DeleteExecutor)
        return executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        lib.TFE_ContextSetExecutorForThread(self.pointer, executor.pointer)

    def wait(self) -> None:
        """Waits for the calling thread's pending ops. Their first error is raised once, and cleared."""
        call(lib.TFE_ContextAsyncWait, self.pointer)

    def connect(
        self,
        cluster: ClusterSpec,
        *,
        timeout: float | None = None,
        retries: int = 0,
        keep_alive: int = 600,
        tls: Tls | None = None,
        insecure: bool = False,
    ) -> None:
        """Becomes the cluster's own task, and makes the devices of the others usable through `pytfc.device`.

        It waits for them to start, for `timeout` seconds each try. A worker drops what it holds for this
        context after `keep_alive` seconds without hearing from it. This task is a worker too, so a cluster
        with a task off loopback needs `tls`, or `insecure` on a network that you trust.
        """
        from pytfc._cluster._server import set_security

        set_security(self.pointer, tls, insecure)
        server_def = cluster.server_def()
        with Status() as status:
            lib.TFE_ContextSetServerDefWithTimeoutAndRetries(
                self.pointer,
                keep_alive,
                server_def,
                len(server_def),
                milliseconds(timeout),
                retries,
                status.pointer,
                False,
            )
            status.check()

    def update(self, cluster: ClusterSpec, *, timeout: float | None = None, keep_alive: int = 600) -> None:
        """Adds, removes and replaces workers, or takes up restarted ones. The others keep their tensors."""
        server_def = cluster.server_def()
        call(
            lib.TFE_ContextUpdateServerDefWithTimeout,
            self.pointer,
            keep_alive,
            server_def,
            len(server_def),
            milliseconds(timeout),
        )

    def is_alive(self, task: str) -> bool:
        """Whether a task such as "/job:worker/task:1" answers."""
        return bool(call(lib.TFE_ContextCheckAlive, self.pointer, c_text(task)))

    def close(self) -> None:
        super().close()
        self._ops.clear()


_default: Context | None = None
_default_lock = threading.RLock()


def default_context() -> Context:
    """The context of ops outside any `with Context()` block. If it was closed, a new one takes its place."""
    global _default
    if _default is None or _default._pointer is None:
        with _default_lock:
            if _default is None or _default.closed:
                _default = Context()
    return _default
