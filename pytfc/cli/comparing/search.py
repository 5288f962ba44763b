"""Finds the first node whose results differ, by fetching the tensors inside a model from both libraries."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._graph._exposure import expose
from pytfc._graph._graph import Graph
from pytfc._graph._inner import InnerTensor, InnerTensors
from pytfc.cli.comparing.difference import Difference, difference, incomparable
from pytfc.cli.comparing.process import Process
from pytfc.cli.comparing.worker import Addition
from pytfc.dtypes import to_numpy
from pytfc.errors import Error

# A tensor that is zero but for rounding, such as the mean of normalised values, has a large relative error
# that harms nothing. A difference this small counts only if there is no other.
_ROUNDING = 1e-6
_NOT_COMPUTED = ("Const", "Placeholder", "Switch", "RefSwitch")


class Finding(NamedTuple):
    name: str
    tensor: InnerTensor
    difference: Difference
    execution: int | None
    """For a tensor in a loop or a branch, the first time that it differs, counted from 1."""
    progress: float
    """The share of its executions that came before that one."""
    is_fused: bool = False
    """Whether it differs only while the tensors before it are not fetched."""


def _is_worth_fetching(tensor: InnerTensor) -> bool:
    try:
        to_numpy(tensor.dtype)
    except TypeError:
        return False
    # That would collect a copy of the weights for each step.
    is_weight_in_loop = tensor.loop and tensor.op == "ReadVariableOp"
    return not (tensor.is_out_of_reach or is_weight_in_loop or tensor.op in _NOT_COMPUTED)


class Search:
    def __init__(
        self,
        graph: Graph,
        sides: Sequence[Process],
        feeds: Mapping[str, Array],
        outputs: Sequence[str],
        on_run: Callable[[], object],
    ) -> None:
        self._sides = sides
        self._feeds = feeds
        self._on_run = on_run
        self._tensors = InnerTensors(graph, feeds, outputs)
        wanted = list(filter(_is_worth_fetching, self._tensors.tensors))
        exposure = expose(self._tensors, wanted, flatten=True)
        self._lengths = exposure.lengths
        self._addition = Addition(exposure.graph_def, exposure.prefix, exposure.shared)
        self._wanted = dict(zip(exposure.fetches, wanted, strict=True))
        self.names = list(self._wanted)
        for side in sides:
            self._reload(side)
            self.names = self._fetchable(side, self.names)

    def _reload(self, side: Process) -> None:
        side.ask("load", side.model._replace(additions=[*side.model.additions, self._addition]))

    def _fetchable(self, side: Process, names: list[str]) -> list[str]:
        """Leaves out those on a dead branch of TensorFlow 1."""
        self._on_run()
        try:
            side.ask("run", self._feeds, names)
        except Error:
            halves = (names[: len(names) // 2], names[len(names) // 2 :]) if len(names) > 1 else ()
            return [name for half in halves for name in self._fetchable(side, half)]
        return names

    def _pairs(self, names: Sequence[str]) -> Iterator[tuple[InnerTensor, list[Array], list[Array]]]:
        """The values of each tensor on each side, one for each execution."""
        fetches = [*names, *(self._lengths[name] for name in names if name in self._lengths)]
        positions = {name: index for index, name in enumerate(fetches)}

        def executions(side: Process, name: str) -> list[Array]:
            value = side.ask("result", positions[name])
            if name not in self._lengths:
                return [value]
            return np.split(value, np.cumsum(side.ask("result", positions[self._lengths[name]])))[:-1]

        for side in self._sides:
            self._reload(side)  # Earlier runs may have changed the model's variables.
            side.ask("run", self._feeds, fetches)
            self._on_run()
        for name in names:
            ours, theirs = (executions(side, name) for side in self._sides)
            yield self._wanted[name], ours, theirs

    def _finding(
        self, tensor: InnerTensor, ours: list[Array], theirs: list[Array], tolerance: float
    ) -> Finding | None:
        differences = list(map(difference, ours, theirs))
        if len(ours) != len(theirs):
            differences.append(incomparable(f"it runs {len(ours)} times, against {len(theirs)}"))
        for index, found in enumerate(differences):
            if found.error > tolerance:
                execution = index + 1 if tensor.loop else None
                progress = index / max(len(ours), len(theirs))
                return Finding(self._tensors.name(tensor), tensor, found, execution, progress)
        return None

    def _first_among(self, names: Sequence[str], tolerance: float) -> Finding | None:
        findings = [found for pair in self._pairs(names) if (found := self._finding(*pair, tolerance))]
        findings = [found for found in findings if found.difference.largest > _ROUNDING] or findings
        if not findings or not findings[0].tensor.loop:
            return findings[0] if findings else None
        # A fault at the end of one step of a loop reaches the start of the next.
        in_loop = [found for found in findings if found.tensor.loop == findings[0].tensor.loop]
        return min(in_loop, key=lambda found: found.progress)

    def first_difference(self, tolerance: float) -> Finding | None:
        if found := self._first_among(self.names, tolerance):
            return found
        # Fetching a tensor keeps its node from being fused with the next. So fetch fewer and fewer.
        starts = range(1, len(self.names))
        at = bisect.bisect_left(
            starts, True, key=lambda i: bool(self._first_among(self.names[i:], tolerance))
        )
        found = self._first_among(self.names[starts[at] :], tolerance) if at < len(starts) else None
        return found and found._replace(is_fused=True)
