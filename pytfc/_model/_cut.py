"""The signature that `inputs=` and `outputs=` cut out of a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pytfc._eager._spec import TensorSpec
from pytfc._graph._graph import Graph, Output
from pytfc._model._info import (
    DEFAULT_SIGNATURE,
    Names,
    SignatureInfo,
    choose_signature,
    graph_signature,
    names_by_key,
)
from pytfc.errors import Error


def _is_in(graph: Graph, name: str) -> bool:
    try:
        graph.output(name)
    except Error:
        return False
    return True


def _is_plain(graph: Graph, name: str) -> bool:
    """Whether a session can fetch and feed a tensor as it is: it lies in no function and in no loop."""
    if not _is_in(graph, name):
        return False
    depth = 0
    sources = [graph.output(name).operation]
    while sources:
        node = sources[0]
        depth += {"Enter": 1, "Exit": -1}.get(node.type.removeprefix("Ref"), 0)
        before = (*(value.operation for value in node.inputs), *node.control_inputs)
        sources = [source for source in before if not source.type.endswith("NextIteration")]
    return depth <= 0


def _upstream(outputs: Iterable[Output], fed: set[Output]) -> set[Output]:
    """The tensors that a run of `outputs` takes or computes."""
    pending = list(outputs)
    found = set(pending)
    seen = set()
    nodes = [output.operation for output in pending if output not in fed]
    while nodes:
        node = nodes.pop()
        if node not in seen:
            seen.add(node)
            found.update(node.inputs)
            nodes += [value.operation for value in node.inputs if value not in fed] + node.control_inputs
    return found


def _spec(value: Output) -> TensorSpec:
    return TensorSpec(value.shape, value.dtype, value.name)


def _cut_inside(
    graph: Graph, whole: SignatureInfo, feeds: dict[str, str], fetches: dict[str, str]
) -> SignatureInfo:
    from pytfc._graph._exposure import expose
    from pytfc._graph._inner import InnerTensors

    inputs = {key: spec.name for key, spec in whole.inputs.items() if spec.name}
    outputs = {key: spec.name for key, spec in whole.outputs.items() if spec.name}
    feeds = {key: inputs.get(name, name) for key, name in feeds.items()}
    fetches = {key: outputs.get(name, name) for key, name in fetches.items()} or outputs
    roots = [
        *outputs.values(),
        *(name for name in (*feeds.values(), *fetches.values()) if _is_in(graph, name)),
    ]
    tensors = InnerTensors(graph, inputs.values(), roots)
    exposure = expose(tensors, map(tensors.find, fetches.values()), map(tensors.find, feeds.values()))
    exposure.add_to(graph)
    results = dict(zip(fetches, map(graph.output, exposure.fetches), strict=True))
    fed = dict(zip(feeds, map(graph.output, exposure.feeds), strict=True))
    others = {key: graph.output(name) for key, name in inputs.items()}
    needed = _upstream(results.values(), {*fed.values(), *others.values()}) - set(fed.values())
    return SignatureInfo(
        {key: _spec(value) for key, value in fed.items()}
        | {key: whole.inputs[key] for key, value in others.items() if value in needed},
        {key: _spec(value) for key, value in results.items()},
    )


def cut_signatures(
    graph: Graph,
    infos: Mapping[str, SignatureInfo],
    key: str | None,
    inputs: Names | None,
    outputs: Names | None,
) -> dict[str, SignatureInfo]:
    """Tensors of the graph itself stand in place of a signature. Others are sought within signature `key`.

    Exposing those adds nodes to `graph`.
    """
    feeds = names_by_key(inputs or ())
    fetches = names_by_key(outputs or ())
    has_signature = bool(key) or len(infos) == 1 or DEFAULT_SIGNATURE in infos
    if all(_is_plain(graph, name) for name in (*feeds.values(), *fetches.values())) and (
        fetches or not has_signature
    ):
        return {key or DEFAULT_SIGNATURE: graph_signature(graph, inputs, outputs)}
    chosen = choose_signature(infos, key) if infos else DEFAULT_SIGNATURE
    whole = infos.get(chosen) or graph_signature(graph, None, None)
    return {chosen: _cut_inside(graph, whole, feeds, fetches)}
