"""`pytfc show`."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from pytfc._model_files import locate
from pytfc._model_info import count_ops
from pytfc._spec import TensorSpec, describe
from pytfc.cli._inspect import Inspected, inspect


def _size(path: Path) -> int:
    if path.is_file():
        return path.stat().st_size
    parts = [*path.glob("saved_model.pb*"), *path.glob("variables/*"), *path.glob("assets/**/*")]
    return sum(part.stat().st_size for part in parts if part.is_file())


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


def _plain(name: str) -> str:
    """A name from the model, without the control characters that a terminal would obey."""
    return name if name.isprintable() else repr(name)


def _print_graph(graph: dict[str, Any]) -> None:
    if graph["tags"] or graph["tensorflow_version"]:
        version = graph["tensorflow_version"] and f" (written by TensorFlow {graph['tensorflow_version']})"
        print("\n" + _plain(f"Tags: {', '.join(graph['tags'])}{version}"))
    for key, signature in graph["signatures"].items():
        print(f"\nSignature {_plain(key)}")
        rows = [
            (side, _plain(name), describe(t["dtype"], t["shape"]), _plain(t["name"]) or "(sparse or ragged)")
            for side in ("input", "output")
            for name, t in signature[f"{side}s"].items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print(" ", "  ".join(map(str.ljust, row, widths)).rstrip())
    ops = sorted(graph["ops"].items(), key=lambda item: -item[1])
    print(f"\n{sum(graph['ops'].values())} nodes of {len(ops)} op types")
    listed = ", ".join(f"{_plain(name)}={count}" for name, count in ops)
    print(textwrap.fill(listed, 100, initial_indent="  ", subsequent_indent="  ").replace("=", " "))


def _readable_size(size: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"


def main(options: argparse.Namespace) -> int:
    path = locate(options.model)
    graphs = [_report(found) for found in inspect(path, options, every_graph=True)]
    kind = "SavedModel" if path.is_dir() else "GraphDef"
    if options.json:
        print(
            json.dumps({"path": str(path), "format": kind, "bytes": _size(path), "graphs": graphs}, indent=2)
        )
        return 0
    print(f"{_plain(str(path))}: {kind}, {_readable_size(_size(path))}")
    for graph in graphs:
        _print_graph(graph)
    return 0
