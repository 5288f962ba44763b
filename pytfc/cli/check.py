"""`pytfc check`: first the ops of all that can be called, and then the model as it loads."""

import argparse
import re
from collections.abc import Iterator, Mapping

from pytfc._model._catalog import Trace
from pytfc._model._files import locate
from pytfc._model._info import OpCount, SignatureInfo
from pytfc._model._model import load
from pytfc._model._unset import unset_state
from pytfc._model._url_path import ModelPath, readable_folder
from pytfc.cli._inspect import Inspected, inspect
from pytfc.cli._text import plain
from pytfc.errors import Error

_ADVICE = {
    r"Cudnn.*|Nccl.*|TPU.*|TRT.*": "it needs an accelerator: export the model on a machine without one",
    r".*PyFunc.*": "it calls back into the Python program that wrote the model",
}
_UNDEFINED = "it has no definition: it comes from a library of custom ops, or from a later TensorFlow"


def _explain(count: OpCount) -> str:
    advice = (text for pattern, text in _ADVICE.items() if re.fullmatch(pattern, count.type))
    reason = count.reason or next(advice, "" if count.is_defined else _UNDEFINED)
    where = f"node {count.example}" + (f" and {count.nodes - 1} more" if count.nodes > 1 else "")
    return f"{count.type}, in {where}" + (f"; {reason}" if reason else "")


def _loading_ops(found: Inspected, path: ModelPath) -> list[OpCount]:
    has_weights = not path.is_dir() or (readable_folder(path) / "variables/variables.index").exists()
    targets = [name for name in (found.restore_op if has_weights else "", found.init_op) if name]
    counts = {count.type: count for count in (found.count_ops(targets=targets) if targets else ())}
    if not found.is_imported:
        own = {node.get("op") for node in found.outline.nodes.values()}
        counts |= {c.type: c for c in found.count_ops() if c.type in own and not c.is_defined}
    return list(counts.values())


def _problems_once_loaded(
    options: argparse.Namespace, callees: Mapping[str, SignatureInfo | Trace]
) -> Iterator[tuple[str, str]]:
    settings = {
        name: getattr(options, name) for name in ("signature", "tags", "inputs", "outputs", "confined")
    }
    try:
        model = load(options.model, files=options.grants or (), **settings)
    except Error as error:
        yield "loading", str(error)
        return
    with model:
        # What one signature sets, another may use.
        infos = {key: model._find(key)._info for key in [*model.signatures, *callees]}
        for key, nodes in unset_state(model.session, infos).items():
            for node in nodes if key in callees else ():
                yield key, f"nothing sets the {'table' if 'Table' in node.type else 'variable'} {node.name}"


def main(options: argparse.Namespace) -> int:
    path = locate(options.model)
    (found,) = inspect(path, options, every_graph=False)
    callees: dict[str, SignatureInfo | Trace] = {
        k: info for k, info in found.signatures.items() if info.outputs
    }
    callees |= {trace.key: trace for trace in found.traces if trace.key not in found.signatures}
    reached: dict[str, list[OpCount]] = {}
    problems: dict[str, list[str]] = {}
    for key, callee in callees.items():
        try:
            reached[key] = found.count_ops(callee)
        except Error as error:
            reached[key] = []
            problems[key] = [str(error)]
    if not callees:
        reached["the whole graph"] = found.count_ops()
    reached["loading"] = _loading_ops(found, path)
    if all(count.has_kernel for count in reached["loading"]):
        sound = {key: callee for key, callee in callees.items() if key not in problems}
        sound = {key: callee for key, callee in sound.items() if all(c.has_kernel for c in reached[key])}
        for key, problem in _problems_once_loaded(options, sound):
            problems.setdefault(key, []).append(problem)
    for key, counts in reached.items():
        if missing := [_explain(count) for count in counts if not count.has_kernel]:
            problems.setdefault(key, []).extend(missing)
            verdict = f"no kernel for {len(missing)} of its {len(counts)} op types"
        else:
            verdict = (
                "fails"
                if key in problems
                else "ok" + (f", all {len(counts)} op types have a kernel" if counts else "")
            )
        print(plain(f"{key}: {verdict}"), *(f"  {plain(line)}" for line in problems.get(key, ())), sep="\n")
    if devices := sorted({count.device for counts in reached.values() for count in counts if count.device}):
        print(
            plain(f"Nodes that are pinned to {', '.join(devices)} run on the CPU."),
            "A C program asks for that with TFC_SessionOptionsSetLenient, or allow_soft_placement",
        )
    return int(bool(problems))
