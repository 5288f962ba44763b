"""A model's graph, or its fused plan, in the language of Graphviz."""

import argparse
import re
from collections.abc import Iterable

from pytfc._binding import _proto
from pytfc.cli._inspect import Inspected
from pytfc.cli._sample import sample_inputs, trace
from pytfc.cli._text import short_name
from pytfc.cli.inputs.job import Job

# Drawing these would hide the flow of the data.
_LEFT_OUT = ("Const", "VarHandleOp", "ReadVariableOp", "VariableV2", "NoOp")


def quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines if line)
    return '"' + "\\n".join(re.sub(r"[\0-\x1f\x7f]", " ", line) for line in escaped) + '"'


class _Drawing:
    def __init__(self) -> None:
        self.lines = ["digraph {", '  node [shape=box, style=rounded, fontname="sans-serif", fontsize=10]']
        self._numbers: dict[object, int] = {}
        self._edges: dict[tuple[object, object], None] = {}

    def add(self, key: object, sources: Iterable[object], *label: str) -> None:
        if key not in self._numbers:
            self._numbers[key] = len(self._numbers)
            self.lines.append(f"  n{self._numbers[key]} [label={quoted(*label)}]")
        for source in sources:
            if source != key:  # One node may become several steps.
                self.link(source, key)

    def link(self, source: object, target: object) -> None:
        self._edges[source, target] = None

    def text(self) -> str:
        numbers = self._numbers
        edges = [f"  n{numbers[a]} -> n{numbers[b]}" for a, b in self._edges if a in numbers]
        return "\n".join([*self.lines, *edges, "}"])


def _source(name: str) -> str:
    return name.lstrip("^").partition(":")[0]


def _called(node: _proto.Message) -> list[str]:
    values = [value or {} for value in node.get("attr", {}).values()]
    references = [
        r for value in values for r in (value.get("func"), *value.get("list", {}).get("func", ())) if r
    ]
    return [node["op"], *(reference.get("name", "") for reference in references)]


def _reached(nodes: list[_proto.Message], outputs: Iterable[str], inputs: set[str]) -> list[_proto.Message]:
    by_name = {node["name"]: node for node in nodes}
    pending = list(outputs)
    seen = set()
    while pending:
        name = _source(pending.pop())
        if name in by_name and name not in seen:
            seen.add(name)
            pending += [] if name in inputs else by_name[name].get("input", [])
    return [node for node in nodes if node["name"] in seen]


def of_graph(found: Inspected) -> str:
    """What the signature reaches. Each function is drawn once, in a box that its callers lead to."""
    signature = found.default()
    graph_def = _proto.decode("GraphDef", found.graph.to_graph_def())
    functions = {f["signature"]["name"]: f for f in graph_def.get("library", {}).get("function", ())}
    inputs = {_source(spec.name) for spec in signature.inputs.values()}
    outputs = [spec.name for spec in signature.outputs.values()]
    drawing = _Drawing()
    scopes = [""]
    for number, scope in enumerate(scopes):  # It grows meanwhile.
        nodes = _reached(graph_def.get("node", []), outputs, inputs) if not scope else []
        arguments = set()
        if scope:
            function = functions[scope]
            nodes = function.get("node_def", [])
            arguments = {argument["name"] for argument in function["signature"].get("input_arg", ())}
            drawing.lines.append(f"  subgraph cluster_{number} {{ label={quoted(scope)}")
            drawing.add(scope, (), "arguments")
        for node in (node for node in nodes if node["op"] not in _LEFT_OUT):
            names = [_source(name) for name in node.get("input", ()) if not name.startswith("^")]
            sources = [scope if name in arguments else (scope, name) for name in names]
            drawing.add((scope, node["name"]), sources, node["op"], short_name(node["name"]))
            for callee in filter(functions.__contains__, _called(node)):
                drawing.link((scope, node["name"]), callee)
                scopes += [callee] if callee not in scopes else []
        drawing.lines += ["  }"] if scope else []
    return drawing.text()


def of_plan(options: argparse.Namespace) -> str:
    job = Job(options)
    drawing = _Drawing()
    inputs = sample_inputs(job, next(job.batches()).inputs, options)
    for index, (key, value) in enumerate(inputs.items()):
        drawing.add(f"_feed_{index}", (), key, str(list(value.shape)))
    for step in trace(job, inputs):
        drawing.add(step.name, step.inputs, step.op, short_name(step.name), *map(str, step.outputs[:3]))
    return drawing.text()
