"""What tapes and accumulators do in each mode. Eager ones are C objects. In a graph, they note which nodes
are theirs, and later have the library differentiate just those.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pytfc._binding._calls import NULL, Pointer, call, ffi, lib, own
from pytfc._eager._context import Context
from pytfc._eager._dispatch import convert
from pytfc._eager._value import Value
from pytfc._graph._graph import Graph, Output, port_of
from pytfc._handle import TensorHandle, wrap
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import FailedPreconditionError, InvalidArgumentError

MaybeValues = Sequence[Value | None]
_NO_PORT = (NULL, 0)


def as_source(value: Value) -> Value:
    """A variable is known by its handle."""
    if not isinstance(value, Value):
        raise TypeError(f"Expected a tensor or a variable, but got {value!r:.60}")
    return value.handle if isinstance(value, Variable) else value


def _handles(values: MaybeValues) -> list[Pointer]:
    for value in values:
        if not isinstance(value, TensorHandle | None):
            raise TypeError(f"{value!r} is in a graph, but this recording began outside that graph")
    return [value.pointer if isinstance(value, TensorHandle) else NULL for value in values]


class EagerTape:
    def __init__(self, context: Context, persistent: bool) -> None:
        self.place = context
        self._persistent = persistent
        self.pointer = own(call(lib.TFC_NewTape, context.pointer, persistent, False), lib.TFC_DeleteTape)

    def begin(self) -> None:
        call(lib.TFC_TapeBegin, self.pointer)

    def end(self) -> None:
        call(lib.TFC_TapeEnd, self.pointer)

    def watch(self, source: Value) -> None:
        call(lib.TFC_TapeWatch, self.pointer, *_handles([source]))

    def gradient(
        self, targets: MaybeValues, seeds: MaybeValues, sources: MaybeValues, is_last: bool
    ) -> MaybeValues:
        found = ffi.new("TFE_TensorHandle *[]", len(sources))
        lib.TFC_TapeSetPersistent(self.pointer, self._persistent or not is_last)
        lists = _handles(targets), len(targets), _handles(seeds), _handles(sources), len(sources)
        call(lib.TFC_TapeGradient, self.pointer, *lists, found)
        return [wrap(handle, self.place) if handle else None for handle in found]


class EagerAccumulator:
    def __init__(self, context: Context) -> None:
        self.place = context
        self.pointer = own(call(lib.TFC_NewAccumulator, context.pointer), lib.TFC_DeleteAccumulator)

    def begin(self) -> None:
        call(lib.TFC_AccumulatorBegin, self.pointer)

    def end(self) -> None:
        call(lib.TFC_AccumulatorEnd, self.pointer)

    def watch(self, source: Value, tangent: Value) -> None:
        call(lib.TFC_AccumulatorWatch, self.pointer, *_handles([source, tangent]))

    def tangents(self, values: MaybeValues) -> MaybeValues:
        found = [call(lib.TFC_AccumulatorTangent, self.pointer, handle) for handle in _handles(values)]
        return [wrap(handle, self.place) if handle else None for handle in found]


class _GraphRecorder:
    def __init__(self, graph: Graph) -> None:
        self.place = graph
        self.pointer = graph.pointer
        self._recorded: set[int] = set()
        self._start: int | None = None

    def _count(self) -> int:
        return len(self.place._all_nodes())

    def begin(self) -> None:
        if self._start is not None:
            raise FailedPreconditionError("It is recording already")
        self._start = self._count()

    def end(self) -> None:
        if self._start is None:
            raise FailedPreconditionError("It is not recording")
        self._recorded.update(range(self._start, self._count()))
        self._start = None

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        start = self._count()
        yield
        self._recorded.update(range(start, self._count()))

    def _as_output(self, value: Value) -> Output:
        if isinstance(value, TensorHandle) and type(self.place) is Graph:
            raise TypeError(f"{value!r} is not a tensor of the graph")
        result = convert(value, DType.resource, self.place)
        assert isinstance(result, Output)
        return result

    def _differentiate(
        self, function: Any, ys: Sequence[Value], xs: Sequence[Value], given: MaybeValues, count: int
    ) -> MaybeValues:
        y_ports, x_ports = ([port_of(self._as_output(value)) for value in side] for side in (ys, xs))
        given_ports = [_NO_PORT if value is None else port_of(self.place._adopt(value)) for value in given]
        before = self.place._all_nodes()[: self._start]
        stops = [node for number, node in enumerate(before) if number not in self._recorded]
        found = ffi.new("TF_Output[]", count)
        call(
            function,
            self.place.pointer,
            stops,
            len(stops),
            y_ports,
            len(ys),
            x_ports,
            len(xs),
            given_ports,
            found,
        )
        return [self.place._output(port.oper, port.index) if port.oper else None for port in found]


class GraphTape(_GraphRecorder):
    def __init__(self, graph: Graph, persistent: bool) -> None:
        super().__init__(graph)
        self._persistent = persistent
        self._is_spent = False
        self._watched: set[Value] = set()

    def watch(self, source: Value) -> None:
        dtype = source.dtype
        if not (dtype.has_gradient or dtype in (DType.resource, DType.variant)):
            raise InvalidArgumentError(f"A {dtype} tensor has no gradient, and cannot be watched")
        self._watched.add(source)

    def _tracked(self) -> set[Any]:
        """The ports that are watched, and the recorded nodes that come from them."""
        mine = [value for value in self._watched if getattr(value, "graph", None) in (None, self.place)]
        outer = [value for value in self._watched if value in getattr(self.place, "captures", ())]
        found: set[Any] = {port_of(self._as_output(value)) for value in (*mine, *outer)}
        for number, node in enumerate(self.place._all_nodes()):
            if number in self._recorded or (self._start is not None and number >= self._start):
                ports = (lib.TF_OperationInput((node, i)) for i in range(lib.TF_OperationNumInputs(node)))
                if any(port.oper in found or (port.oper, port.index) in found for port in ports):
                    found.add(node)
        return found

    def gradient(
        self, targets: Sequence[Value], seeds: MaybeValues, sources: Sequence[Value], is_last: bool
    ) -> MaybeValues:
        if self._is_spent:
            raise FailedPreconditionError(
                "The tape is spent: one that is not persistent gives a single set of gradients"
            )
        tracked = set() if self._watched.issuperset(sources) else self._tracked()
        wanted = [
            value
            for value in sources
            if value in self._watched or self._as_output(value).operation._node in tracked
        ]
        found = self._differentiate(lib.TFC_AddGradientsWithStops, targets, wanted, seeds, len(wanted))
        self._is_spent = is_last and not self._persistent
        by_source = dict(zip(wanted, found, strict=True))
        return [by_source.get(value) for value in sources]


class GraphAccumulator(_GraphRecorder):
    """`outer` are the recorders that were active at its start. They record its tangents too."""

    def __init__(self, graph: Graph, outer: Sequence[object]) -> None:
        super().__init__(graph)
        self._outer = [other for other in outer if isinstance(other, _GraphRecorder) and other.place is graph]
        self._primals: list[Value] = []
        self._tangents: list[Value] = []

    def watch(self, source: Value, tangent: Value) -> None:
        self._primals.append(source)
        self._tangents.append(tangent)

    def tangents(self, values: Sequence[Value]) -> MaybeValues:
        with contextlib.ExitStack() as stack:
            for other in self._outer:
                stack.enter_context(other.resumed())
            return self._differentiate(
                lib.TFC_AddTangentsWithStops, values, self._primals, self._tangents, len(values)
            )
