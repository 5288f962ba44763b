"""Lists the tensors that a run computes, inside functions too, and finds one by the end of its name."""

from __future__ import annotations

import collections
import difflib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pytfc._eager._spec import Shape
from pytfc._graph._editable import Body, Edge, Library, Node, NodePath
from pytfc._graph._frames import Frame, Frames, Scopes
from pytfc._graph._graph import Graph
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError, NotFoundError

# The start of the names of the nodes that exposing adds to a graph.
PREFIX = "inlined"
_CHOICES_SHOWN = 5
# The attrs that name the functions of each kind of node.
CALLS = dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], ("f",))
LOOPS = dict.fromkeys(["While", "StatelessWhile"], ("cond", "body"))
BRANCHES = {
    **dict.fromkeys(["If", "StatelessIf"], ("then_branch", "else_branch")),
    **dict.fromkeys(["Case", "StatelessCase"], ("branches",)),
}
_FUNCTION_ATTRS: dict[str, tuple[str, ...]] = {**CALLS, **LOOPS, **BRANCHES}


class InnerTensor(NamedTuple):
    path: NodePath
    slot: int
    op: str
    dtype: DType
    shape: Shape
    """As the export recorded it, for one execution."""
    loop: NodePath
    """The outermost loop or branch that it lies in, if any."""
    scopes: Scopes
    """The loops and branches of TensorFlow 1 around it, if there is a loop among them."""
    is_out_of_reach: bool
    """Whether it can be neither fetched nor fed: it steers such a loop, or shares one with a function."""


def callees(library: Library, node: Node) -> list[tuple[str, str]]:
    """The attr and the name of each function that a node runs. A function that is its op has no attr."""
    if library.has_function(node.op):
        return [("", node.op)]
    values = [(attr, node.attr(attr)) for attr in _FUNCTION_ATTRS.get(node.op, ())]
    found = [
        (attr, name) for attr, value in values for name in (value if isinstance(value, list) else [value])
    ]
    return found if all(library.has_function(name) for _, name in found) else []


def is_call(node: Node) -> bool:
    """For a node that has callees."""
    return node.op not in LOOPS and node.op not in BRANCHES


def _ends_with(name: str, end: str) -> bool:
    return f"/{name}".endswith(f"/{end}")


class InnerTensors:
    """What `outputs` need once `inputs` are fed. `tensors` is in an order in which they could be computed."""

    def __init__(self, graph: Graph, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        self._graph = graph
        self.library = Library(graph)
        self.inputs = {Edge.named(name) for name in inputs}
        main = self.library.main()
        reached = main.in_order(
            [Edge.named(name).node for name in outputs],
            lambda node: [] if Edge(node.name) in self.inputs else node.before(),
        )
        self.frames = Frames(main, reached)
        self.tensors = list(self._walk(self.frames, loop=(), is_out_of_reach=False))
        self._counts = collections.Counter(
            name for path in {tensor.path for tensor in self.tensors} for name in set(_names(path))
        )

    def _walk(self, frames: Frames, loop: NodePath, is_out_of_reach: bool) -> Iterator[InnerTensor]:
        for node in frames.order:
            is_in_frame = bool(frames.around(node, 0))
            for name in dict.fromkeys(name for _, name in callees(self.library, node)):
                if name not in node.path[1::2]:  # A recursive function is listed once.
                    yield from self._walk(
                        _frames_of_function(self.library.function(name, node.path)),
                        loop or (() if is_call(node) else node.path),
                        is_out_of_reach or is_in_frame,
                    )
            shapes = dict(enumerate(self._shapes(node)))
            is_hidden = is_in_frame and (len(node.path) > 1 or frames.is_plumbing(node))
            for slot, (_, dtype) in enumerate(self.library.outputs(node)):
                scopes = frames.around(node, slot)
                outermost = next(((s.name,) for s in scopes if isinstance(s, Frame)), ())
                yield InnerTensor(
                    path=node.path,
                    slot=slot,
                    op=node.op,
                    dtype=dtype,
                    shape=shapes.get(slot),
                    loop=loop or outermost,
                    scopes=scopes,
                    is_out_of_reach=is_out_of_reach or is_hidden,
                )

    def _shapes(self, node: Node) -> list[Shape]:
        if len(node.path) == 1:
            return [output.shape for output in self._graph.operation(node.name).outputs]
        return list(node.attr("_output_shapes"))

    def name(self, tensor: InnerTensor) -> str:
        """The shortest name that `find` takes for it, of those that hold its node's whole name."""
        names = _names(tensor.path)
        unique = next((name for name in names if self._counts[name] == 1), names[-1])
        return f"{unique}:{tensor.slot}" if tensor.slot else unique

    def find(self, given: str) -> InnerTensor:
        """The tensor whose name ends so, with or without the names of the functions on the way to it."""
        name, _, slot = given.rpartition(":") if re.search(r":[0-9]+$", given) else (given, "", "0")
        named = self._matching(name) or self._matching(name.removeprefix(f"{PREFIX}/"))
        found = list({tensor.path: tensor for tensor in named if tensor.slot == int(slot)}.values())
        if not found:
            names = list(dict.fromkeys(map(self.name, named or self.tensors)))
            raise NotFoundError(f"The model has no tensor {given!r}. The nearest: {_nearest(given, names)}")
        if len(found) > 1:
            choices = ", ".join(map(self.name, found[:_CHOICES_SHOWN]))
            raise InvalidArgumentError(
                f"{len(found)} tensors have the name {given!r}. Give one, such as {choices}"
            )
        if found[0].is_out_of_reach:
            raise InvalidArgumentError(
                f"{given!r} cannot be reached within its TensorFlow 1 loop. Take a tensor before or after it"
            )
        return found[0]

    def _matching(self, name: str) -> list[InnerTensor]:
        without_functions = "/".join(part for part in name.split("/") if not self.library.has_function(part))
        tests = (
            lambda path: path == (name,),
            lambda path: name in _names(path),
            lambda path: _ends_with("/".join(path), name),
            lambda path: _ends_with("/".join(path[::2]), without_functions),
        )
        for test in tests:
            if found := [tensor for tensor in self.tensors if test(tensor.path)]:
                return found
        return []


def _frames_of_function(function: Body) -> Frames:
    return Frames(function, function.in_order([*(edge.node for edge in function.results), *function.effects]))


def _names(path: NodePath) -> list[str]:
    """The node's own name, then with more and more of its callers, and last with their functions too."""
    nodes = path[::2]
    return [*("/".join(nodes[start:]) for start in reversed(range(len(nodes)))), "/".join(path)]


def _nearest(given: str, names: list[str]) -> str:
    """Compares only as many parts of each name as were given, since people leave out the first ones."""
    wanted = given.lower()
    count = given.count("/") + 1

    def likeness(name: str) -> float:
        parts = name.lower().split("/")
        windows = {"/".join(parts[start : start + count]) for start in range(max(1, len(parts) - count + 1))}
        return max(difflib.SequenceMatcher(None, window, wanted).ratio() for window in windows)

    return ", ".join(sorted(names, key=likeness, reverse=True)[:_CHOICES_SHOWN])
