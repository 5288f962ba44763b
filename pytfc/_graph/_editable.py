"""A graph and its functions as plain objects that can be rewritten, and their way from and to protobuf."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pytfc._binding import _attrs, _proto
from pytfc._binding._calls import c_text, call_for_bytes, lib
from pytfc._binding._op_signature import OpSignature
from pytfc._graph._graph import Graph
from pytfc.dtypes import DType

# Where a node lies: a node of the graph, then a function that it runs, a node there, and so on.
NodePath: TypeAlias = tuple[str, ...]
# These name other nodes, or count a function's arguments, so a rewrite would make them wrong.
_STALE_ATTRS = ("_class", "_input_shapes")
_NAME_FIELD = 1


class Edge(NamedTuple):
    node: str
    slot: int = 0

    @classmethod
    def named(cls, name: str) -> Edge:
        node, _, slot = name.partition(":")
        return cls(node, int(slot or 0))

    def __str__(self) -> str:
        return f"{self.node}:{self.slot}"


@dataclasses.dataclass
class Node:
    name: str
    op: str
    inputs: list[Edge] = dataclasses.field(default_factory=list)
    controls: list[str] = dataclasses.field(default_factory=list)
    attrs: dict[str, bytes] = dataclasses.field(default_factory=dict)
    device: str = ""
    path: NodePath = ()
    """Empty for a node that a rewrite added."""

    def attr(self, name: str) -> Any:
        """An empty list if it is absent."""
        return _attrs.from_message(_proto.decode("AttrValue", self.attrs.get(name) or b""))

    def set_attr(self, name: str, kind: str, value: Any) -> None:
        self.attrs[name] = _attrs.encode(name, kind, value)

    def before(self) -> list[str]:
        return [*(edge.node for edge in self.inputs), *self.controls]

    def message(self, spell: Callable[[Edge], str]) -> _proto.Message:
        inputs = [*map(spell, self.inputs), *(f"^{control}" for control in dict.fromkeys(self.controls))]
        return {"name": self.name, "op": self.op, "input": inputs, "device": self.device, "attr": self.attrs}


@dataclasses.dataclass
class Body:
    """The nodes of the graph, or of a function. An edge from an argument has the argument's name."""

    nodes: dict[str, Node]
    arguments: list[str] = dataclasses.field(default_factory=list)
    results: list[Edge] = dataclasses.field(default_factory=list)
    effects: list[str] = dataclasses.field(default_factory=list)

    def free_name(self, stem: str) -> str:
        name = stem
        while name in self.nodes or name in self.arguments:
            name = f"{stem}_{len(self.nodes)}" if name == stem else f"{name}_"
        return name

    def add(self, name: str, op: str, inputs: Sequence[Edge] = (), **types: DType) -> Node:
        node = Node(self.free_name(name), op, list(inputs))
        for attr, dtype in types.items():
            node.set_attr(attr, "type", dtype)
        self.nodes[node.name] = node
        return node

    def add_argument(self, name: str) -> Edge:
        self.arguments.append(self.free_name(name))
        return Edge(self.arguments[-1])

    def constant(self, value: int | list[int]) -> Edge:
        node = self.add("constant", "Const", dtype=DType.int32)
        array = np.array(value, "<i4")
        shape = _proto.shape_message(array.shape)
        tensor = {"dtype": DType.int32, "tensor_shape": shape, "tensor_content": array.tobytes()}
        node.attrs["value"] = _proto.encode("AttrValue", {"tensor": tensor})
        return Edge(node.name)

    def replace(self, edges: Mapping[Edge, Edge]) -> None:
        for node in self.nodes.values():
            node.inputs = [edges.get(edge, edge) for edge in node.inputs]
        self.results = [edges.get(edge, edge) for edge in self.results]

    def in_order(
        self, roots: Iterable[str], before: Callable[[Node], Iterable[str]] = Node.before
    ) -> list[Node]:
        """What the roots reach, each node after those before it, except around a TensorFlow 1 loop."""
        order = list[Node]()
        seen = set[str]()
        stack: list[tuple[Node | None, Iterator[str]]] = [(None, iter(roots))]
        while stack:
            name = next((name for name in stack[-1][1] if name not in seen and name in self.nodes), None)
            if name is not None:
                seen.add(name)
                stack.append((self.nodes[name], iter(before(self.nodes[name]))))
            elif finished := stack.pop()[0]:
                order.append(finished)
        return order


class Library:
    """The main body of a graph, and fresh copies of its functions on demand."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._signatures = dict[str, OpSignature]()
        self._message = _proto.decode("RawGraph", graph.to_graph_def())
        self._functions: dict[str, bytes] = {}
        for data in self._message.get("library", {}).get("function", ()):
            signature = OpSignature(_proto.decode("FunctionHead", data)["signature"])
            self._signatures[signature.name] = signature
            # A function with attrs of its own has other types for each caller.
            if not signature.attr_types:
                self._functions[signature.name] = data

    def has_function(self, name: str) -> bool:
        return name in self._functions

    def signature(self, op: str) -> OpSignature:
        if op not in self._signatures:
            op_def = call_for_bytes(lib.TF_GraphGetOpDef, self._graph.pointer, c_text(op))
            self._signatures[op] = OpSignature(_proto.decode("OpDef", op_def))
        return self._signatures[op]

    def outputs(self, node: Node) -> list[tuple[str, DType]]:
        """The type of each output, and its name within a function, such as "y:0"."""
        signature = self.signature(node.op)
        found = []

        def attr(name: str) -> Any:
            return (
                node.attr(name)
                if name in node.attrs
                else _attrs.from_message(signature.defaults.get(name, {}))
            )

        for argument in signature.outputs:
            if argument.type_list_attr:
                types = attr(argument.type_list_attr)
            else:
                count = attr(argument.number_attr) if argument.number_attr else 1
                types = [DType(argument.type or attr(argument.type_attr))] * count
            found += [(f"{argument.name}:{index}", dtype) for index, dtype in enumerate(types)]
        return found

    def _nodes(self, messages: Iterable[_proto.Message], path: NodePath) -> dict[str, Node]:
        nodes = {}
        for message in messages:
            name = message["name"]
            attrs = message.get("attr", {})
            nodes[name] = Node(
                name,
                message["op"],
                controls=[source[1:] for source in message.get("input", ()) if source.startswith("^")],
                attrs={key: value or b"" for key, value in attrs.items() if key not in _STALE_ATTRS},
                device=message.get("device", ""),
                path=(*path, name),
            )
        return nodes

    def main(self) -> Body:
        body = Body(self._nodes(self._message.get("node", ()), ()))
        for message in self._message.get("node", ()):
            body.nodes[message["name"]].inputs = [Edge.named(source) for source in _data_inputs(message)]
        return body

    def function(self, name: str, caller: NodePath) -> Body:
        message = _proto.decode("RawFunction", self._functions[name])
        signature = self.signature(name)
        body = Body(self._nodes(message.get("node_def", ()), (*caller, name)))
        body.arguments = [argument.name for argument in signature.inputs]
        edges = {argument: Edge(argument) for argument in body.arguments}
        for node in body.nodes.values():
            for slot, (output, _) in enumerate(self.outputs(node)):
                edges[f"{node.name}:{output}"] = Edge(node.name, slot)
        try:
            for node_def in message.get("node_def", ()):
                body.nodes[node_def["name"]].inputs = [edges[source] for source in _data_inputs(node_def)]
            body.results = [edges[message.get("ret", {})[result.name]] for result in signature.outputs]
        except KeyError as missing:
            raise ValueError(f"The function {name} has no tensor {missing}") from None
        body.effects = list(message.get("control_ret", {}).values())
        return body

    def function_def(self, original: str, name: str, body: Body, added: Sequence[DType]) -> bytes:
        """`body` came from `original`. It has more arguments of the `added` types, and maybe such results."""
        message = _proto.decode("RawFunction", self._functions[original])
        signature = self.signature(original)

        def spell(edge: Edge) -> str:
            node = body.nodes.get(edge.node)
            return edge.node if node is None else f"{node.name}:{self.outputs(node)[edge.slot][0]}"

        arguments = body.arguments[len(signature.inputs) :]
        count = len(body.results) - len(signature.outputs)
        results = [f"{argument}_result" for argument in arguments[:count]]
        more = {
            side: [{"name": name, "type": dtype} for name, dtype in zip(names, added, strict=False)]
            for side, names in (("input_arg", arguments), ("output_arg", results))
        }
        renamed = _proto.edit(message["signature"], {_NAME_FIELD: lambda _: name.encode()})
        message["signature"] = renamed + _proto.encode("OpDef", more)  # Appending adds to a message's lists.
        self._signatures[name] = OpSignature(_proto.decode("OpDef", message["signature"]))
        message["node_def"] = [node.message(spell) for node in body.nodes.values()]
        names = [*(result.name for result in signature.outputs), *results]
        message["ret"] = dict(zip(names, map(spell, body.results), strict=True))
        attrs = message.get("attr", {})
        message["attr"] = {key: value or b"" for key, value in attrs.items() if key not in _STALE_ATTRS}
        return _proto.encode("RawFunction", message)

    def graph_def(self, nodes: Iterable[Node], functions: Sequence[bytes]) -> bytes:
        message = {
            "node": [node.message(str) for node in nodes],
            "library": {"function": functions},
            "versions": self._message.get("versions", b""),
        }
        return _proto.encode("RawGraph", message)


def _data_inputs(node_def: _proto.Message) -> list[str]:
    return [source for source in node_def.get("input", ()) if not source.startswith("^")]
