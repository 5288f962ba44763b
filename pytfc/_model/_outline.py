"""A GraphDef read by its names alone, which works even where an op has no definition and no import would."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator

from pytfc._binding import _proto
from pytfc._binding._calls import buffer_bytes, c_text, call, lib, own
from pytfc._eager._spec import Shape
from pytfc._graph._graph import Graph
from pytfc._model._info import OpCount
from pytfc.errors import NotFoundError

_SETTERS = ("Assign", "InitializeTable", "LookupTableImport")
# These take one input before the arguments of their functions.
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")


def _node_of(name: str) -> str:
    return name.removeprefix("^").partition(":")[0]


@functools.cache
def _is_defined(op: str) -> bool:
    with Graph() as graph, contextlib.suppress(NotFoundError):
        call(lib.TF_GraphGetOpDef, graph.pointer, c_text(op), own(lib.TF_NewBuffer(), lib.TF_DeleteBuffer))
        return True
    return False


def _has_kernel(op: str) -> bool:
    return bool(own(call(lib.TF_GetRegisteredKernelsForOp, c_text(op)), lib.TF_DeleteBuffer).length)


class Outline:
    def __init__(self, graph_def: bytes | str) -> None:
        if isinstance(graph_def, str):
            source = graph_def.encode()
            graph_def = buffer_bytes(
                own(call(lib.TFC_GraphDefFromText, source, len(source)), lib.TF_DeleteBuffer)
            )
        message = _proto.decode("RawGraph", graph_def)
        self.nodes = {node.get("name", ""): node for node in message.get("node", ())}
        self._functions = {}
        for data in message.get("library", {}).get("function", ()):
            function = _proto.decode("RawFunction", data)
            function["signature"] = _proto.decode("OpDef", function.get("signature", b""))
            self._functions[function["signature"].get("name", "")] = function

    def _callees(self, node: _proto.Message) -> list[str]:
        names = [node.get("op", "")]
        for key, data in node.get("attr", {}).items():
            if not key.startswith("_") and key != "value":
                attr = _proto.decode("AttrValue", data or b"")
                names += [
                    f.get("name", "") for f in (attr.get("func", {}), *attr.get("list", {}).get("func", ()))
                ]
        return [name for name in names if name in self._functions]

    def placeholders(self) -> dict[str, tuple[Shape, int]]:
        """The shape and the type of each."""
        found = {}
        for name, node in self.nodes.items():
            attrs = node.get("attr", {})
            if node.get("op") == "Placeholder" and "dtype" in attrs:
                shape, dtype = (
                    _proto.decode("AttrValue", attrs.get(key) or b"") for key in ("shape", "dtype")
                )
                sizes = _proto.shape_from_message(shape["shape"]) if "shape" in shape else None
                found[name] = sizes, dtype.get("type", 0)
        return found

    def reached(self, roots: Iterable[str], feeds: Iterable[str] = ()) -> list[_proto.Message]:
        seen = set(map(_node_of, feeds))
        pending = list(map(_node_of, roots))
        found = []
        while pending:
            name = pending.pop()
            if name in self.nodes and name not in seen:
                seen.add(name)
                found.append(self.nodes[name])
                pending += map(_node_of, found[-1].get("input", ()))
        return found

    def _with_bodies(self, nodes: Iterable[_proto.Message]) -> Iterator[tuple[_proto.Message, str]]:
        pending = collections.deque((node, "") for node in nodes)
        called = set[str]()
        while pending:
            node, scope = pending.popleft()
            yield node, scope
            for name in set(self._callees(node)) - called:
                called.add(name)
                pending += ((inner, name) for inner in self._functions[name].get("node_def", ()))

    def count_ops(self, nodes: Iterable[_proto.Message]) -> list[OpCount]:
        """The ops of these nodes, and of the functions that they call."""
        places = collections.defaultdict(list)
        for node, scope in self._with_bodies(nodes):
            if node.get("op", "") not in self._functions:
                places[node.get("op", "")].append(
                    node.get("name", "") + (f" in function {scope}" if scope else "")
                )
        return [
            OpCount(op, len(names), names[0], _is_defined(op) and _has_kernel(op), is_defined=_is_defined(op))
            for op, names in sorted(places.items())
        ]

    def sets(self, nodes: Iterable[_proto.Message], handle: str) -> bool:
        """Whether these nodes, or the functions that they call, may set a variable or a table."""
        pending = [(list(nodes), handle)]
        seen = set[tuple[str, int]]()
        while pending:
            body, name = pending.pop()
            for node in body:
                op = node.get("op", "")
                inputs = node.get("input", [])
                for place in (at for at, source in enumerate(inputs) if source.partition(":")[0] == name):
                    if (
                        not place
                        and op.startswith(_SETTERS)
                        and not op.startswith(("AssignAdd", "AssignSub"))
                    ):
                        return True
                    for callee, index in {(f, place - (op in _BRANCHES)) for f in self._callees(node)} - seen:
                        seen.add((callee, index))
                        function = self._functions[callee]
                        arguments = function["signature"].get("input_arg", [])[index : index + 1]
                        pending += [
                            (function.get("node_def", []), argument["name"]) for argument in arguments
                        ]
        return False
