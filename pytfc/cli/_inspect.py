"""The graphs of a model, as the options of `show` and `check` choose them. No weights are read."""

import argparse
from typing import NamedTuple

from pytfc._graph._graph import Graph
from pytfc._model import _info
from pytfc._model._cut import cut_signatures
from pytfc._model._info import SignatureInfo
from pytfc._model._url_path import ModelPath


class Inspected(NamedTuple):
    graph: Graph
    signatures: dict[str, SignatureInfo]
    tags: tuple[str, ...] = ()
    tensorflow_version: str = ""
    restore_op: str = ""
    init_op: str = ""


def _narrowed(found: Inspected, options: argparse.Namespace, is_frozen: bool) -> Inspected:
    signatures = found.signatures
    if is_frozen or options.inputs or options.outputs:
        signatures = cut_signatures(
            found.graph, signatures, options.signature, options.inputs, options.outputs
        )
    if options.signature:
        signatures = {options.signature: signatures[_info.choose_signature(signatures, options.signature)]}
    return found._replace(signatures=signatures)


def inspect(path: ModelPath, options: argparse.Namespace, every_graph: bool) -> list[Inspected]:
    if not path.is_dir():
        return [_narrowed(Inspected(_info.read_frozen_graph(path), {}), options, is_frozen=True)]
    if every_graph and not (options.tags or options.signature or options.inputs or options.outputs):
        chosen = _info.all_meta_graphs(path)
    else:
        chosen = [_info.find_meta_graph(path, options.tags)]
    found = [
        Inspected(m.graph(), m.signatures, m.tags, m.tensorflow_version, m.restore_op, m.init_op)
        for m in chosen
    ]
    return [_narrowed(one, options, is_frozen=False) for one in found]
