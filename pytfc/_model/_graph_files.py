"""Graphs that come without a SavedModel's instructions for starting them: frozen ones, and .meta files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from pytfc import ops
from pytfc._binding import _proto
from pytfc._binding._arrays import Array
from pytfc._eager import _scope
from pytfc._eager._context import Context
from pytfc._graph._graph import Graph, Operation
from pytfc._model._checkpoint import checkpoint_stem
from pytfc._model._files import read_graph_def
from pytfc._model._info import DEFAULT_SIGNATURE, SignatureInfo, count_ops, graph_signature, upstream_nodes
from pytfc._model._url_path import ModelPath
from pytfc.errors import Error, InvalidArgumentError, NotFoundError

# The attr that gives the types of what each reads.
_RESTORING_OPS = {"RestoreV2": "dtypes", "Restore": "dt", "RestoreSlice": "dt"}
_TRAINING_OPS = re.compile(r"(Resource)?(Sparse)?Apply.*|Assign.*|(Save|Restore).*|.*Summary(V2)?|NoOp")
_TRAINING_SCOPES = re.compile(r"(.*/)?(save|gradients|report_uninitialized_\w+)(_\d+)?/")


class GraphFile(NamedTuple):
    path: ModelPath
    graph_def: bytes | str
    meta_graph: _proto.Message | None
    """That of a .meta file, without its graph."""

    @classmethod
    def read(cls, path: ModelPath) -> GraphFile:
        if path.suffix != ".meta":
            return cls(path, read_graph_def(path), None)
        try:
            meta_graph = _proto.decode("RawMetaGraph", path.read_bytes())
            return cls(path, bytes(meta_graph.pop("graph_def")), meta_graph)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InvalidArgumentError(f"{path} is not a MetaGraphDef in binary format") from None

    def graph(self) -> Graph:
        try:
            return Graph.from_graph_def(self.graph_def)
        except Error as error:
            kind = "a frozen graph" if self.meta_graph is None else "a meta graph"
            raise type(error)(f"Cannot read {self.path} as {kind}: {error}") from None

    @property
    def restore_op(self) -> str:
        name: str = (self.meta_graph or {}).get("saver_def", {}).get("restore_op_name", "")
        return name.partition(":")[0]

    def signatures(self, graph: Graph) -> dict[str, SignatureInfo]:
        """A .meta graph gives the last nodes that follow from its placeholders, less those for training."""
        if self.meta_graph is None:
            return {}
        for_training: set[Operation] = set()
        last: dict[Operation, None] = {}
        fed: set[Operation] = set()
        for node in graph.operations:
            sources = {value.operation for value in node.inputs}
            if (
                _TRAINING_OPS.fullmatch(node.type)
                or _TRAINING_SCOPES.match(node.name)
                or sources & for_training
            ):
                for_training.add(node)
            elif node.type == "Placeholder":
                fed.add(node)
            elif sources & fed:
                fed.add(node)
                for source in sources:
                    last.pop(source, None)
                if node.outputs and not node.type.endswith(("Switch", "Exit", "NextIteration")):
                    last[node] = None
        names = [node.name for node in last]
        return {DEFAULT_SIGNATURE: graph_signature(graph, None, names)} if names else {}

    def weights(self, graph: Graph, is_confined: bool) -> dict[str, Array]:
        """The feeds for `restore_op`. They are read outside the session, whose ops may use no file."""
        prefix = self.path.parent / self.path.stem
        if not any(
            checkpoint_stem(entry.name) == prefix.name and ".data-" not in entry.name[len(prefix.name) :]
            for entry in self.path.parent.iterdir()
        ):
            raise NotFoundError(
                f"{prefix}.index is missing, so the model has no weights. Copy all of {prefix}.*"
            )
        restore = graph.operation(self.restore_op)
        feeds = dict[str, Array]()
        with Context(confined=is_confined and str(self.path.parent)) as context, _scope.at_top(context):
            for node in upstream_nodes([restore]):
                if attr := _RESTORING_OPS.get(node.type):
                    names = [value.constant_value() for value in node.inputs[1:]]
                    read = getattr(ops, node.type)(str(prefix), *names, **{attr: node.attr(attr)})
                    tensors = read if isinstance(read, list | tuple) else [read]
                    feeds |= {output.name: t._view() for output, t in zip(node.outputs, tensors, strict=True)}
        return feeds


def table_initializers(graph: Graph, signatures: Iterable[SignatureInfo]) -> list[Operation]:
    """Those that need no feed, of the tables that the signatures use."""
    if not any(count.type.startswith("HashTable") for count in count_ops(graph)):
        return []
    used = {node for signature in signatures for node in signature.nodes(graph)}
    return [
        node
        for node in graph.operations
        if node.type.startswith(("InitializeTable", "LookupTableImport"))
        and node.inputs[0].operation.type.startswith("HashTable")
        and node.inputs[0].operation in used
        and node not in used
        and not any(source.type == "Placeholder" for source in upstream_nodes([node]))
    ]
