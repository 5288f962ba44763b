"""What any library needs in order to load a model as `pytfc.load` did."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytfc._binding import _proto
from pytfc._binding._calls import c_path, call_for_bytes, lib, milliseconds
from pytfc._eager._context import thread_count
from pytfc._graph._graph import Graph
from pytfc._model._graph_files import GraphFile, table_initializers
from pytfc.cli.comparing.worker import Addition, ModelFiles
from pytfc.cli.inputs.job import Job


def _saved_calls(graph: Graph) -> list[Addition]:
    """The nodes that call a saved function, with a placeholder for each tensor that they close over."""
    scope = "saved_objects/"
    added = [node for node in graph.operations if node.name.startswith(scope)]
    shared = {v.name: v for node in added for v in node.inputs if not v.name.startswith(scope)}
    nodes = [_proto.decode("RawNode", call_for_bytes(lib.TF_OperationToNodeDef, n.pointer)) for n in added]
    for node in nodes:
        node["name"] = node["name"].removeprefix(scope)
        node["input"] = [name.replace(scope, "", 1) for name in node.get("input", ())]
    for value in shared.values():
        dtype = _proto.encode("AttrValue", {"type": value.dtype})
        nodes.append({"name": value.operation.name, "op": "Placeholder", "attr": {"dtype": dtype}})
    return [Addition(_proto.encode("RawGraph", {"node": nodes}), scope[:-1], list(shared))] if added else []


def model_files(job: Job, options: argparse.Namespace) -> ModelFiles:
    model = job.model
    threads = thread_count(options.threads)
    if not isinstance(model.path, Path):
        raise ValueError("Another library cannot read that URL. Copy the model to a local folder")
    fields = {
        "intra_op_parallelism_threads": threads,
        "inter_op_parallelism_threads": threads,
        "allow_soft_placement": True,
        "operation_timeout_in_ms": milliseconds(options.timeout),
    }
    config = _proto.encode("Config", fields)
    graph = model.graph
    if model.path.is_dir():
        exposures = [Addition(added.graph_def, added.prefix, added.shared) for added in graph._exposures]
        return ModelFiles(
            c_path(model.path.absolute()), model.tags, [*_saved_calls(graph), *exposures], config
        )
    file = GraphFile.read(model.path)
    set_up = [(file.weights(graph, is_confined=False), [file.restore_op])] if file.restore_op else []
    if initializers := table_initializers(graph, [job.signature._info]):
        set_up.append(({}, [node.name for node in initializers]))
    return ModelFiles(b"", (), [Addition(graph.to_graph_def(), "", ())], config, set_up)
