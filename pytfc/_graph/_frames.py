"""The loops and branches of TensorFlow 1, made of Enter, Switch, Merge and Exit nodes, and ways into them."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pytfc._graph._editable import Body, Edge, Node
from pytfc.dtypes import DType


class Frame(NamedTuple):
    """A loop, with one of its Enter nodes."""

    name: str
    enter: str


class Guard(NamedTuple):
    """One side of a branch, or the body of a loop."""

    predicate: Edge
    side: Edge
    """That output of one of its Switch nodes."""


Scopes: TypeAlias = tuple[Frame | Guard, ...]


def _kind(node: Node) -> str:
    return node.op.removeprefix("Ref")


def _frames_of(scopes: Scopes) -> list[Frame]:
    return [scope for scope in scopes if isinstance(scope, Frame)]


class Frames:
    """Tells which loops and branches each of some nodes lies in, outermost first."""

    def __init__(self, body: Body, nodes: Sequence[Node]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._scopes: dict[str, Scopes] = {}
        self._conditions: dict[str, Edge] = {}
        back_edges = collections.defaultdict(list)
        for node in body.in_order(self._nodes, self._forward):
            self._scopes[node.name] = scopes = self._infer(node)
            if node.op == "LoopCond" and _frames_of(scopes):
                self._conditions[_frames_of(scopes)[-1].name] = Edge(node.name)
            elif _kind(node) == "NextIteration" and _frames_of(scopes):
                back_edges[_frames_of(scopes)[-1].name].append(node.name)

        def before(node: Node) -> list[str]:
            left = _frames_of(self._of_edge(node.inputs[0]))[-1:] if _kind(node) == "Exit" else []
            return [*self._forward(node), *(name for frame in left for name in back_edges[frame.name])]

        self.order = body.in_order(self._nodes, before)
        """Each loop's nodes in the order of one step, and then its results."""

    def _forward(self, node: Node) -> list[str]:
        sources = (self._nodes[name] for name in node.before() if name in self._nodes)
        return [source.name for source in sources if _kind(source) != "NextIteration"]

    def _of_edge(self, edge: Edge) -> Scopes:
        node = self._nodes.get(edge.node)
        scopes = self._scopes.get(edge.node, ())
        return (*scopes, Guard(node.inputs[1], edge)) if node and _kind(node) == "Switch" else scopes

    def _infer(self, node: Node) -> Scopes:
        sources = [self._of_edge(edge) for edge in node.inputs if edge.node in self._scopes]
        sources += [self._scopes.get(name, ()) for name in node.controls]
        scopes = max(sources, key=len, default=())
        if _kind(node) == "Enter":
            return *scopes, Frame(node.attr("frame_name").decode(errors="replace"), node.name)
        if _kind(node) == "Exit" and _frames_of(scopes):
            return scopes[: scopes.index(_frames_of(scopes)[-1])]
        joins_branches = _kind(node) == "Merge" and len(self._forward(node)) == len(node.before())
        return scopes[:-1] if joins_branches else scopes

    def around(self, node: Node, slot: int) -> Scopes:
        """The scopes of a tensor inside a loop. They are empty for any other."""
        scopes = self._of_edge(Edge(node.name, slot))
        return scopes if _frames_of(scopes) else ()

    def is_plumbing(self, node: Node) -> bool:
        """Whether a node only steers a value to a step of a loop, or to a branch."""
        return _kind(node) in ("Enter", "Switch", "NextIteration")

    def _enter(self, body: Body, value: Edge, dtype: DType, frame: Frame, is_constant: bool) -> Edge:
        enter = body.add("carried", "Enter", [value], T=dtype)
        known = self._nodes[frame.enter].attrs
        enter.attrs |= {name: known[name] for name in ("frame_name", "parallel_iterations") if name in known}
        enter.set_attr("is_constant", "bool", is_constant)
        return Edge(enter.name)

    def bring_in(self, body: Body, value: Edge, dtype: DType, scopes: Scopes) -> Edge:
        """A value from outside, wherever a tensor of those scopes would be computed."""
        for frame in _frames_of(scopes):
            value = self._enter(body, value, dtype, frame, is_constant=True)
        result = body.add("fed", "Identity", [value], T=dtype)
        if isinstance(guard := scopes[-1], Guard):
            pivot = body.add("pivot", "Identity", [guard.side])
            pivot.attrs["T"] = self._nodes[guard.side.node].attrs["T"]
            result.controls.append(pivot.name)
        return Edge(result.name)

    def thread(self, body: Body, items: Edge, scopes: Scopes, update: Callable[[Edge], Edge]) -> Edge:
        """Leads a list into the scopes, through `update` each time that the innermost runs, and out again."""

        def add(op: str, *inputs: Edge) -> Node:
            node = body.add("carried", op, inputs, T=DType.variant)
            if op == "Merge":
                node.set_attr("N", "int", 2)
            return node

        if not scopes:
            return update(items)
        scope = scopes[0]
        if isinstance(scope, Guard):
            switch = add("Switch", items, scope.predicate)
            taken = self.thread(body, Edge(switch.name, scope.side.slot), scopes[1:], update)
            return Edge(add("Merge", taken, Edge(switch.name, 1 - scope.side.slot)).name)
        condition = self._conditions[scope.name]
        merge = add("Merge", self._enter(body, items, DType.variant, scope, is_constant=False))
        is_in_body = any(isinstance(inner, Guard) and inner.predicate == condition for inner in scopes[1:2])
        items = Edge(merge.name)
        if not is_in_body:
            items = self.thread(body, items, scopes[1:], update)
        switch = add("Switch", items, condition)
        items = Edge(add("Identity", Edge(switch.name, 1)).name)
        if is_in_body:
            items = self.thread(body, items, scopes[2:], update)
        merge.inputs.append(Edge(add("NextIteration", items).name))
        return Edge(add("Exit", Edge(switch.name, 0)).name)
