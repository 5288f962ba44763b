"""What a model says of itself, read without its weights."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pytfc._binding._calls import NULL, Pointer, buffer_bytes, c_path, c_text, call, ffi, lib, own, text
from pytfc._eager._spec import TensorSpec
from pytfc._graph._graph import Graph, Operation, Output, find_node, port_of
from pytfc._model._composite import CompositeSpec, Kind, by_parts
from pytfc._model._url_path import ModelPath, readable_folder
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError, NotFoundError

Names: TypeAlias = "str | Sequence[str] | Mapping[str, str]"
DEFAULT_SIGNATURE = "serving_default"

# Nodes that are left over in many frozen graphs, and are nobody's result.
_NOT_OUTPUTS = frozenset({"Const", "Placeholder", "PlaceholderWithDefault", "Assign", "Switch", "Exit"})
_KINDS: dict[int, Kind] = {lib.TFC_SPARSE: "sparse", lib.TFC_RAGGED: "ragged", lib.TFC_COMPOSITE: "composite"}


class SignatureInfo(NamedTuple):
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    method: str = ""
    done: str = ""
    """For a saved function, a tensor that makes it run."""

    def by_parts(self) -> SignatureInfo:
        """With the parts of sparse and ragged tensors in their place."""
        return self._replace(inputs=by_parts(self.inputs), outputs=by_parts(self.outputs))

    @property
    def feeds(self) -> list[str]:
        return [spec.name for spec in by_parts(self.inputs).values()]

    @property
    def fetches(self) -> list[str]:
        return [spec.name for spec in by_parts(self.outputs).values()] or ([self.done] if self.done else [])

    def nodes(self, graph: Graph) -> list[Operation]:
        """Those of the graph itself that a call runs."""
        fed, outputs = (set(map(graph.output, names)) for names in (self.feeds, self.fetches))
        return upstream_nodes((output.operation for output in outputs - fed), fed)


class OpCount(NamedTuple):
    type: str
    nodes: int
    example: str
    has_kernel: bool
    reason: str = ""
    """Why it cannot run, if that is not for want of a kernel."""
    device: str = ""
    """One that a node is pinned to, and that a plain session lacks."""
    is_defined: bool = True


def _specs(infos: Pointer, count: int) -> dict[str, TensorSpec]:
    specs = {}
    for info in infos[0:count] if count else ():
        shape = None if info.num_dims < 0 else [max(info.dims[axis], -1) for axis in range(info.num_dims)]
        spec = TensorSpec(shape, info.dtype or DType.variant, text(info.name))
        if info.kind != lib.TFC_DENSE:
            spec = CompositeSpec(spec, _KINDS[info.kind], _specs(info.parts, info.num_parts))
        specs[text(info.key)] = spec
    return specs


def signature_info(pointer: Pointer) -> SignatureInfo:
    inputs = _specs(pointer.inputs, pointer.num_inputs)
    outputs = _specs(pointer.outputs, pointer.num_outputs)
    return SignatureInfo(inputs, outputs, text(pointer.method_name))


class MetaGraph:
    """One of the graphs of a SavedModel."""

    def __init__(self, info: Pointer, pointer: Pointer) -> None:
        self._info = info
        self._pointer = pointer
        self.tags = tuple(text(pointer.tags[index]) for index in range(pointer.num_tags))
        self.tensorflow_version = text(pointer.tensorflow_version)
        self.restore_op = text(pointer.restore_op)
        self.init_op = text(pointer.init_op)
        self.signatures = {
            text(s.key): signature_info(s)
            for s in (pointer.signatures[index] for index in range(pointer.num_signatures))
            if not text(s.key).startswith("__saved_model_")
        }

    def graph(self) -> Graph:
        graph = Graph()
        call(lib.TFC_GraphImportMetaGraph, graph.pointer, self._info, self._pointer)
        return graph

    def graph_def(self) -> bytes:
        return buffer_bytes(self._pointer.graph_def)

    def saved_objects(self) -> Pointer:
        return own(call(lib.TFC_NewSavedObjects, self._info, self._pointer), lib.TFC_DeleteSavedObjects)


def c_tags(tags: Iterable[str]) -> list[Pointer]:
    return [ffi.new("char[]", c_text(tag)) for tag in tags]


def _read_info(folder: ModelPath) -> Pointer:
    return own(call(lib.TFC_ReadModelInfo, c_path(folder)), lib.TFC_DeleteModelInfo)


def all_meta_graphs(folder: ModelPath) -> list[MetaGraph]:
    info = _read_info(folder)
    found = list[MetaGraph]()
    while pointer := lib.TFC_ModelInfoMetaGraph(info, len(found)):
        found.append(MetaGraph(info, pointer))
    return found


def find_meta_graph(folder: ModelPath, tags: str | Iterable[str] | None) -> MetaGraph:
    info = _read_info(folder)
    names = c_tags(tags.split(",") if isinstance(tags, str) else tags or ())
    return MetaGraph(info, call(lib.TFC_FindMetaGraph, info, names or NULL, len(names)))


def names_by_key(names: Names) -> dict[str, str]:
    if isinstance(names, Mapping):
        return dict(names)
    return {name.removesuffix(":0"): name for name in ([names] if isinstance(names, str) else names)}


def _by_key(graph: Graph, names: Names) -> dict[str, Output]:
    return {key: graph.output(name) for key, name in names_by_key(names).items()}


def _final_nodes(graph: Graph) -> list[str]:
    names = []
    for node in graph.operations:
        outputs = node.outputs
        is_used = lib.TF_OperationNumControlOutputs(node.pointer) or any(
            lib.TF_OperationOutputNumConsumers(port_of(output)) for output in outputs
        )
        if outputs and not is_used and node.type not in _NOT_OUTPUTS:
            names.append(node.name)
    return names


def upstream_nodes(roots: Iterable[Operation], fed: Container[Output] = ()) -> list[Operation]:
    """The roots, and all that they depend on."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:  # It grows meanwhile.
        for source in *(value.operation for value in node.inputs if value not in fed), *node.control_inputs:
            if source not in seen:
                seen.add(source)
                found.append(source)
    return found


def _placeholders_of(outputs: Iterable[Output]) -> list[str]:
    nodes = upstream_nodes(output.operation for output in outputs)
    return sorted(node.name for node in nodes if node.type.startswith("Placeholder"))


def graph_signature(graph: Graph, inputs: Names | None, outputs: Names | None) -> SignatureInfo:
    """Unless they are named, the outputs are what nothing uses, and the inputs are their placeholders."""
    results = _by_key(graph, _final_nodes(graph) if outputs is None else outputs)
    if not results:
        raise InvalidArgumentError("The graph has no output to compute")
    arguments = _by_key(graph, _placeholders_of(results.values()) if inputs is None else inputs)
    return SignatureInfo(
        *(
            {key: TensorSpec(v.shape, v.dtype, v.name) for key, v in side.items()}
            for side in (arguments, results)
        )  # type: ignore[arg-type]
    )


def count_ops(
    graph: Graph, signature: SignatureInfo | None = None, targets: Sequence[str] = ()
) -> list[OpCount]:
    """The ops that a signature or some nodes reach; with neither, all of the graph's."""
    pointer = graph.pointer
    sides = (signature.feeds, signature.fetches) if signature else ([], [])
    inputs, outputs = ([port_of(graph.output(name)) for name in side] for side in sides)
    nodes = [find_node(pointer, name.partition(":")[0]) for name in targets]
    lists = inputs, len(inputs), outputs, len(outputs), nodes, len(nodes)
    counts = own(call(lib.TFC_GraphCountOps, pointer, *lists), lib.TFC_DeleteOpCounts)
    found = list[OpCount]()
    while item := lib.TFC_OpCountsItem(counts, len(found)):
        example = text(item.node) + (f" in function {text(item.function)}" if text(item.function) else "")
        found.append(
            OpCount(
                text(item.type),
                item.count,
                example,
                bool(item.has_kernel),
                text(item.reason),
                text(item.device),
            )
        )
    return found


def choose_signature(signatures: Mapping[str, object], key: str | None) -> str:
    if key is None and len(signatures) == 1:
        return next(iter(signatures))
    if (key or DEFAULT_SIGNATURE) in signatures:
        return key or DEFAULT_SIGNATURE
    if not signatures:
        raise NotFoundError("The model has no signature. Name the tensors of its graph as inputs and outputs")
    raise NotFoundError(
        f"The model has no signature {key or DEFAULT_SIGNATURE!r}. It has: {', '.join(signatures)}"
    )


def check_weights(
    folder: ModelPath, graph: Graph, restore_op: str, signatures: Iterable[SignatureInfo | None]
) -> bool:
    """Whether a SavedModel has a checkpoint. Unlike the C API, raises if one is needed and absent.

    None among the signatures stands for the whole graph.
    """
    index = readable_folder(folder) / "variables/variables.index"
    if index.exists():
        return True
    restored = {count.type for count in count_ops(graph, targets=[restore_op])} if restore_op else set()
    if restored & {"Assign", "AssignVariableOp"}:
        for signature in signatures:
            if any(
                count.type in ("VarHandleOp", "Variable", "VariableV2")
                for count in count_ops(graph, signature)
            ):
                raise NotFoundError(f"{index} is missing, so the model has no weights. Copy its whole folder")
    return False
