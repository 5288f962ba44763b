"""`pytfc show`."""

import argparse
import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from pytfc._eager._spec import TensorSpec, describe
from pytfc._graph._inner import InnerTensors
from pytfc._model._composite import CompositeSpec
from pytfc._model._files import locate
from pytfc._model._info import SignatureInfo
from pytfc._model._url_path import ModelPath, model_files
from pytfc.cli import _dot
from pytfc.cli._inspect import Inspected, inspect
from pytfc.cli._sample import list_plan
from pytfc.cli._text import plain, print_table, readable_size
from pytfc.dtypes import DType


def _size(path: ModelPath) -> int:
    return sum(part.stat().st_size for part in ([path] if path.is_file() else model_files(path)))


def _tensor(spec: TensorSpec) -> dict[str, Any]:
    found = {"name": spec.name, "dtype": str(spec.dtype), "shape": spec.shape}
    return (
        found | {"kind": spec.kind, "parts": _tensors(spec.parts)}
        if isinstance(spec, CompositeSpec)
        else found
    )


def _tensors(specs: Mapping[str, TensorSpec]) -> dict[str, Any]:
    return {key: _tensor(spec) for key, spec in specs.items()}


def _sides(info: SignatureInfo) -> dict[str, Any]:
    return {"inputs": _tensors(info.inputs), "outputs": _tensors(info.outputs)}


def _report(found: Inspected) -> dict[str, Any]:
    counts = found.count_all_ops()
    return {
        "tags": found.tags,
        "tensorflow_version": found.tensorflow_version,
        "signatures": {
            key: {"method": info.method, **_sides(info)} for key, info in found.signatures.items()
        },
        "functions": {
            trace.key: {"constants": trace.constants, **_sides(trace.info)} for trace in found.traces
        },
        "ops": {count.type: count.nodes for count in counts},
        "undefined_ops": [count.type for count in counts if not count.is_defined],
    }


def _rows(side: str, tensors: dict[str, Any], has_names: bool) -> Iterator[tuple[str, ...]]:
    for key, tensor in tensors.items():
        kind = f"{tensor['kind']} " if "kind" in tensor else ""
        yield (
            side,
            plain(key),
            kind + describe(tensor["dtype"], tensor["shape"]),
            plain(tensor["name"]) if has_names else "",
        )
        yield from _rows("  part", tensor.get("parts", {}), has_names)


def _print_sides(title: str, sides: dict[str, Any], has_names: bool) -> None:
    print(f"\n{plain(title)}")
    print_table([row for side in ("input", "output") for row in _rows(side, sides[f"{side}s"], has_names)])


def _print_graph(graph: dict[str, Any]) -> None:
    if graph["tags"] or graph["tensorflow_version"]:
        version = graph["tensorflow_version"] and f" (written by TensorFlow {graph['tensorflow_version']})"
        print("\n" + plain(f"Tags: {', '.join(graph['tags'])}{version}"))
    for key, signature in graph["signatures"].items():
        _print_sides(f"Signature {key}", signature, has_names=True)
    for key, trace in graph["functions"].items():
        _print_sides(
            f"Function {key}" + (f" ({trace['constants']})" if trace["constants"] else ""),
            trace,
            has_names=False,
        )
    ops = sorted(graph["ops"].items(), key=lambda item: -item[1])
    print(f"\n{sum(graph['ops'].values())} nodes of {len(ops)} op types")
    listed = ", ".join(f"{plain(name)}={count}" for name, count in ops)
    print(textwrap.fill(listed, 100, initial_indent="  ", subsequent_indent="  ").replace("=", " "))
    if graph["undefined_ops"]:
        print("\n" + plain(f"Ops that have no definition: {', '.join(graph['undefined_ops'])}"))


def _print_tensors(found: Inspected) -> None:
    signature = found.default()
    tensors = InnerTensors(found.graph, signature.feeds, signature.fetches)
    print_table(
        [
            (
                plain(tensors.name(t)),
                t.op,
                describe(t.dtype, t.shape) + (" in a loop or branch" if t.loop else ""),
            )
            for t in tensors.tensors
            if not t.is_out_of_reach and t.dtype not in (DType.resource, DType.variant)
        ]
    )


def main(options: argparse.Namespace) -> int:
    if options.plan and (options.json or options.tensors):
        raise ValueError("--plan goes alone, or with --dot")
    if options.files and not options.plan:
        raise ValueError(f"show takes one model, but also got {options.files[0]}")
    path = locate(options.model)
    if options.tensors:
        _print_tensors(*inspect(path, options, every_graph=False))
        return 0
    if options.plan and not options.dot:
        print(*map(plain, list_plan(options).splitlines()), sep="\n")
        return 0
    if options.dot:
        print(
            _dot.of_plan(options)
            if options.plan
            else _dot.of_graph(*inspect(path, options, every_graph=False))
        )
        return 0
    graphs = [_report(found) for found in inspect(path, options, every_graph=True)]
    kind = "SavedModel" if path.is_dir() else "MetaGraphDef" if path.suffix == ".meta" else "GraphDef"
    if options.json:
        print(
            json.dumps({"path": str(path), "format": kind, "bytes": _size(path), "graphs": graphs}, indent=2)
        )
        return 0
    print(f"{plain(str(path))}: {kind}, {readable_size(_size(path))}")
    for graph in graphs:
        _print_graph(graph)
    return 0
