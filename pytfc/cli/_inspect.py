"""The graphs of a model, as the options of `show` and `check` choose them. No weights are read."""

import argparse
import functools
from collections.abc import Callable, Sequence

from pytfc._eager._spec import TensorSpec
from pytfc._graph._graph import Graph
from pytfc._model import _info
from pytfc._model._catalog import Catalog, Trace
from pytfc._model._cut import cut_signatures
from pytfc._model._graph_files import GraphFile
from pytfc._model._info import DEFAULT_SIGNATURE, OpCount, SignatureInfo, count_ops
from pytfc._model._outline import Outline
from pytfc._model._url_path import ModelPath
from pytfc.errors import NotFoundError


def _is_undefined_op(error: NotFoundError) -> bool:
    return "Op type not registered" in str(error)


class Inspected:
    """If an op has no definition, the graph or a function cannot be imported, and its outline stands in."""

    tags: tuple[str, ...] = ()
    tensorflow_version = restore_op = init_op = ""

    def __init__(self, import_graph: Callable[[], Graph], graph_def: Callable[[], bytes | str]) -> None:
        self.signatures: dict[str, SignatureInfo] = {}
        self.traces: list[Trace] = []
        self.catalog = Catalog()
        self._graph_def = graph_def
        self._graph: Graph | NotFoundError
        try:
            self._graph = import_graph()
        except NotFoundError as error:
            if not _is_undefined_op(error):
                raise
            self._graph = error

    @property
    def is_imported(self) -> bool:
        return isinstance(self._graph, Graph)

    @property
    def graph(self) -> Graph:
        if not isinstance(self._graph, Graph):
            raise self._graph
        return self._graph

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self._graph_def())

    def info_of(self, callee: SignatureInfo | Trace) -> SignatureInfo:
        if isinstance(callee, SignatureInfo):
            return callee
        self.catalog.add_trace(self.graph, callee)
        return callee.info

    def default(self) -> SignatureInfo:
        """What a call of the model would run, with dense tensors only."""
        found = self.traces[0] if len(self.traces) == 1 and not self.signatures else None
        chosen = found or self.catalog.choose(list(self.signatures), None)
        return self.info_of(self.signatures[chosen] if isinstance(chosen, str) else chosen).by_parts()

    def count_ops(
        self, callee: SignatureInfo | Trace | None = None, targets: Sequence[str] = ()
    ) -> list[OpCount]:
        """Those that a call or some nodes reach. With neither, all of the graph's."""
        try:
            return count_ops(self.graph, callee and self.info_of(callee), targets)
        except NotFoundError as error:
            if not _is_undefined_op(error):
                raise
        outline = self.outline
        if isinstance(callee, Trace):
            return outline.count_ops([{"op": callee.function}])
        if callee:
            return outline.count_ops(outline.reached(callee.fetches, callee.feeds))
        return outline.count_ops(outline.reached(targets or outline.nodes))

    def count_all_ops(self) -> list[OpCount]:
        """Those of the graph. Without signatures, that calls no saved function, so theirs are added."""
        traces = [] if self.signatures else self.traces
        try:
            for trace in traces:
                self.info_of(trace)
            return count_ops(self.graph)
        except NotFoundError:
            calls = [{"op": trace.function} for trace in traces]
            return self.outline.count_ops([*self.outline.nodes.values(), *calls])

    def narrow(self, options: argparse.Namespace, is_frozen: bool) -> None:
        if is_frozen and not self.is_imported:
            inputs = {
                name: TensorSpec(*spec, f"{name}:0") for name, spec in self.outline.placeholders().items()
            }
            self.signatures = {DEFAULT_SIGNATURE: SignatureInfo(inputs, {})}
        elif options.inputs or options.outputs or (is_frozen and not self.signatures):
            whole = self.catalog.signatures_to_cut(self.graph, self.signatures, options.signature)
            cut = options.signature, options.inputs, options.outputs
            self.signatures = cut_signatures(self.graph, whole, *cut)
            self.traces = []
        elif options.signature:
            chosen = self.catalog.choose(list(self.signatures), options.signature)
            self.signatures = {chosen: self.signatures[chosen]} if isinstance(chosen, str) else {}
            self.traces = [] if isinstance(chosen, str) else [chosen]


def _of_graph_file(path: ModelPath) -> Inspected:
    file = GraphFile.read(path)
    found = Inspected(file.graph, lambda: file.graph_def)
    found.restore_op = file.restore_op
    found.signatures = file.signatures(found.graph) if found.is_imported else {}
    return found


def _of_meta_graph(meta: _info.MetaGraph) -> Inspected:
    found = Inspected(meta.graph, meta.graph_def)
    found.tags = meta.tags
    found.tensorflow_version = meta.tensorflow_version
    found.restore_op = meta.restore_op
    found.init_op = meta.init_op
    found.signatures = meta.signatures
    found.catalog = Catalog(meta.saved_objects())
    found.traces = found.catalog.public_traces()
    return found


def inspect(path: ModelPath, options: argparse.Namespace, every_graph: bool) -> list[Inspected]:
    if not path.is_dir():
        graphs = [_of_graph_file(path)]
    elif every_graph and not (options.tags or options.signature or options.inputs or options.outputs):
        graphs = [_of_meta_graph(meta) for meta in _info.all_meta_graphs(path)]
    else:
        graphs = [_of_meta_graph(_info.find_meta_graph(path, options.tags))]
    for found in graphs:
        found.narrow(options, is_frozen=not path.is_dir())
    return graphs
