"""`pytfc show`."""

import argparse
import json
import textwrap
from typing import Any

from pytfc._eager._spec import TensorSpec, describe
from pytfc._graph._inner import InnerTensors
from pytfc._model._files import locate
from pytfc._model._info import choose_signature, count_ops
from pytfc._model._url_path import ModelPath, model_files
from pytfc.cli import _dot
from pytfc.cli._inspect import Inspected, inspect
from pytfc.cli._text import plain, print_table, readable_size
from pytfc.dtypes import DType


def _size(path: ModelPath) -> int:
    return sum(part.stat().st_size for part in ([path] if path.is_file() else model_files(path)))


def _tensors(specs: dict[str, TensorSpec]) -> dict[str, Any]:
    return {key: {"name": s.name, "dtype": str(s.dtype), "shape": s.shape} for key, s in specs.items()}


def _report(found: Inspected) -> dict[str, Any]:
    return {
        "tags": found.tags,
        "tensorflow_version": found.tensorflow_version,
        "signatures": {
            key: {"method": info.method, "inputs": _tensors(info.inputs), "outputs": _tensors(info.outputs)}
            for key, info in found.signatures.items()
        },
        "ops": {count.type: count.nodes for count in count_ops(found.graph)},
    }


def _print_graph(graph: dict[str, Any]) -> None:
    if graph["tags"] or graph["tensorflow_version"]:
        version = graph["tensorflow_version"] and f" (written by TensorFlow {graph['tensorflow_version']})"
        print("\n" + plain(f"Tags: {', '.join(graph['tags'])}{version}"))
    for key, signature in graph["signatures"].items():
        print(f"\nSignature {plain(key)}")
        rows = [
            (side, plain(name), describe(t["dtype"], t["shape"]), plain(t["name"]) or "(sparse or ragged)")
            for side in ("input", "output")
            for name, t in signature[f"{side}s"].items()
        ]
        print_table(rows)
    ops = sorted(graph["ops"].items(), key=lambda item: -item[1])
    print(f"\n{sum(graph['ops'].values())} nodes of {len(ops)} op types")
    listed = ", ".join(f"{plain(name)}={count}" for name, count in ops)
    print(textwrap.fill(listed, 100, initial_indent="  ", subsequent_indent="  ").replace("=", " "))


def _print_tensors(found: Inspected) -> None:
    signature = found.signatures[choose_signature(found.signatures, None)]
    inputs, outputs = (
        [s.name for s in side.values() if s.name] for side in (signature.inputs, signature.outputs)
    )
    tensors = InnerTensors(found.graph, inputs, outputs)
    print_table(
        [
            (plain(tensors.name(t)), t.op, describe(t.dtype, t.shape) + " in a loop or branch" * bool(t.loop))
            for t in tensors.tensors
            if not t.is_in_frame and t.dtype not in (DType.resource, DType.variant)
        ]
    )


def main(options: argparse.Namespace) -> int:
    if options.plan and not options.dot:
        raise ValueError("--plan goes with --dot")
    if options.files and not options.plan:
        raise ValueError(f"show takes one model, but also got {options.files[0]}")
    path = locate(options.model)
    if options.tensors:
        _print_tensors(*inspect(path, options, every_graph=False))
        return 0
    if options.dot:
        print(
            _dot.of_plan(options)
            if options.plan
            else _dot.of_graph(*inspect(path, options, every_graph=False))
        )
        return 0
    graphs = [_report(found) for found in inspect(path, options, every_graph=True)]
    kind = "SavedModel" if path.is_dir() else "GraphDef"
    if options.json:
        print(
            json.dumps({"path": str(path), "format": kind, "bytes": _size(path), "graphs": graphs}, indent=2)
        )
        return 0
    print(f"{plain(str(path))}: {kind}, {readable_size(_size(path))}")
    for graph in graphs:
        _print_graph(graph)
    return 0
