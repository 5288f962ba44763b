"""Sessions, which run graphs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pytfc._binding import _proto
from pytfc._binding._arrays import Array, ConversionError, to_array
from pytfc._binding._calls import (
    NULL,
    Owner,
    Pointer,
    buffer_bytes,
    buffer_of,
    c_text,
    call,
    device_names,
    empty_buffer,
    ffi,
    lib,
    milliseconds,
    own,
    text,
)
from pytfc._binding._tensor import new_tensor, tensor_array
from pytfc._eager._context import Precision, checked_count, set_precision, strict_config, thread_count
from pytfc._eager._value import TensorLike
from pytfc._graph._graph import Graph, Operation, Output, find_node, port_of
from pytfc._graph._steps import Step, steps_of
from pytfc._model._confinement import Confined, confine
from pytfc._tracing import _tree
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

Port: TypeAlias = tuple[Pointer, int]
# The keys are tensors of the graph, or their names.
Feeds: TypeAlias = Mapping[Any, TensorLike]


def _delete_session(session: Pointer, delete: Any = lib.TF_DeleteSession, no_status: Pointer = NULL) -> None:
    # It may run at exit, when this module's globals are gone.
    delete(session, no_status)


def session_options(
    threads: int | None,
    timeout: float | None,
    cpus: int = 1,
    is_strict: bool = False,
    confined: Confined = False,
    precision: Precision | None = None,
) -> Pointer:
    options = own(lib.TF_NewSessionOptions(), lib.TF_DeleteSessionOptions)
    confine(lib.TFC_SessionOptionsConfine, options, confined)
    if is_strict:
        call(lib.TF_SetConfig, options, *strict_config())
    set_precision(lib.TFC_SessionOptionsSetPrecision, options, precision)
    lib.TFC_SessionOptionsSetThreads(options, thread_count(threads))
    lib.TFC_SessionOptionsSetTimeout(options, milliseconds(timeout))
    lib.TFC_SessionOptionsSetCpuDevices(options, checked_count("cpus", cpus))
    return options


def take_results(tensors: Pointer) -> list[Array]:
    """Takes new tensors. The arrays share no memory with each other, nor with what was fed."""
    return [tensor_array(tensor) for tensor in [own(tensor, lib.TF_DeleteTensor) for tensor in tensors]]


class Session(Owner):
    """Runs a graph, and holds its state, such as variables. Many threads may run one session at once.

    `threads` is all that one run may use (None: one for each core), and `timeout` is its limit in seconds.
    `cpus` is the number of logical devices. If `confined`, ops use no file, or only read in the folder given.
    With `precision="int8"`, weights are rounded to 8 bits, and nothing can be trained or saved.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        threads: int | None = None,
        timeout: float | None = None,
        cpus: int = 1,
        fail_on_optimizer_errors: bool = False,
        confined: Confined = False,
        precision: Precision | None = None,
    ) -> None:
        self._take(
            graph,
            call(
                lib.TF_NewSession,
                graph.pointer,
                session_options(threads, timeout, cpus, fail_on_optimizer_errors, confined, precision),
            ),
        )

    def _take(self, graph: Graph, new_session: Pointer) -> None:
        self._pointer = own(new_session, _delete_session)
        self.graph = graph
        # Borrowed: the C session keeps its graph alive.
        self._c_graph = ffi.cast("TF_Graph *", graph.pointer)

    @property
    def precision(self) -> str:
        return text(lib.TFC_SessionPrecision(self.pointer))

    @property
    def devices(self) -> list[str]:
        return device_names(call(lib.TF_SessionListDevices, self.pointer))

    def run(self, fetches: Any, feeds: Feeds | None = None, *, timeout: float | None = None) -> Any:
        """Computes `fetches`: tensors and operations, or their names, alone or in lists, tuples and dicts.

        The result has the same form, with an array for each tensor and None for each operation.
        """
        options = NULL
        if timeout is not None:
            options = buffer_of(_proto.encode("RunOptions", {"timeout_in_ms": milliseconds(timeout)}))
        session = self.pointer
        return self._run(
            lambda *lists: call(lib.TF_SessionRun, session, options, *lists, NULL), fetches, feeds, False
        )

    def trace(self, fetches: Any, feeds: Feeds | None = None) -> list[Step]:
        """Runs as `run` does, and gives the steps of the fused plan in the order that they began."""
        session, metadata = self.pointer, empty_buffer()
        options = buffer_of(_proto.encode("RunOptions", {"trace_level": 1}))
        self._run(
            lambda *lists: call(lib.TF_SessionRun, session, options, *lists, metadata), fetches, feeds, False
        )
        return steps_of(buffer_bytes(metadata))

    def plan(self, fetches: Any, feeds: Feeds | None = None) -> str:
        """What such a run is compiled to, as text. Nothing runs, and only the feeds' shapes count."""
        outputs, text = [self._port(fetch) for fetch in _tree.flatten(fetches)[0]], empty_buffer()
        inputs, tensors = self._convert_feeds(feeds, share=True)
        call(lib.TFC_SessionListPlan, self.pointer, inputs, tensors, len(inputs), outputs, len(outputs), text)
        return buffer_bytes(text).decode(errors="replace")

    def partial_run(self, fetches: Any, feeds: Sequence[Output | str]) -> PartialRun:
        """Starts a run whose feeds and fetches, all named here, are spread over several calls."""
        return PartialRun(self, fetches, feeds)

    def close(self) -> None:
        """Cancels the runs in progress."""
        session, self._pointer = self._pointer, None
        if session is not None:
            lib.TF_CloseSession(session, NULL)

    def _port(self, tensor: Output | str) -> Port:
        if isinstance(tensor, str):
            port = call(lib.TFC_GraphOutputByName, self._c_graph, c_text(tensor))
            return port.oper, port.index
        if not isinstance(tensor, Output):
            raise TypeError(f"Expected a tensor of the graph or its name, but got {tensor!r:.60}")
        if tensor.graph is not self.graph:
            raise InvalidArgumentError(f"{tensor!r} belongs to another graph")
        return port_of(tensor)

    def _target(self, fetch: Any) -> Pointer | None:
        """The node for an operation, or for the name of one without outputs."""
        if isinstance(fetch, Operation):
            if fetch.graph is not self.graph:
                raise InvalidArgumentError(f"{fetch!r} belongs to another graph")
            return fetch._node
        if isinstance(fetch, str) and ":" not in fetch:
            node = find_node(self._c_graph, fetch)
            return None if lib.TF_OperationNumOutputs(node) else node
        return None

    def _split(self, fetches: Sequence[Any]) -> tuple[list[Port | None], list[Pointer]]:
        targets = [self._target(fetch) for fetch in fetches]
        ports = [None if node else self._port(fetch) for fetch, node in zip(fetches, targets, strict=True)]
        return ports, [node for node in targets if node]

    def _convert_feeds(self, feeds: Feeds | None, *, share: bool) -> tuple[list[Port], list[Pointer]]:
        inputs, tensors = [], []
        for key, value in (feeds or {}).items():
            inputs.append(self._port(key))
            try:
                array, dtype = to_array(value, DType(lib.TF_OperationOutputType(inputs[-1])))
            except ConversionError as error:
                raise ConversionError(f"The feed for {getattr(key, 'name', key)!r}: {error}") from None
            tensors.append(new_tensor(array, dtype, share=share))
        return inputs, tensors

    def _run(self, run: Any, fetches: Any, feeds: Feeds | None, is_partial: bool) -> Any:
        leaves, layout = _tree.flatten(fetches)
        ports, targets = self._split(leaves)
        # A partial run keeps its feeds after the call.
        inputs, tensors = self._convert_feeds(feeds, share=not is_partial)
        outputs = [port for port in ports if port]
        results = ffi.new("TF_Tensor *[]", len(outputs))
        run(inputs, tensors, len(inputs), outputs, results, len(outputs), targets, len(targets))
        values = iter(take_results(results))
        return _tree.build(layout, [port and next(values) for port in ports])


class PartialRun(Owner):
    """A run in progress. See `Session.partial_run`."""

    def __init__(self, session: Session, fetches: Any, feeds: Sequence[Output | str]) -> None:
        self._session, pointer, handle = session, session.pointer, ffi.new("char **")
        ports, targets = session._split(_tree.flatten(fetches)[0])
        inputs, outputs = [session._port(feed) for feed in feeds], [port for port in ports if port]
        lists = inputs, len(inputs), outputs, len(outputs), targets, len(targets)
        call(lib.TF_SessionPRunSetup, pointer, *lists, handle)
        self._pointer = own(handle[0], lib.TF_DeletePRunHandle)

    def run(self, fetches: Any, feeds: Feeds | None = None) -> Any:
        """As `Session.run`. Each feed is given once, and each fetch taken once."""
        run = functools.partial(call, lib.TF_SessionPRun, self._session.pointer, self.pointer)
        return self._session._run(run, fetches, feeds, True)
