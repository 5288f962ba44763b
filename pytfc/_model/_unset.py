"""Finds the variables and tables that a loaded model uses, but that nothing sets."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pytfc import ops
from pytfc._graph._graph import Operation
from pytfc._graph._session import Session
from pytfc._model._info import SignatureInfo
from pytfc._model._outline import Outline
from pytfc.dtypes import DType
from pytfc.errors import FailedPreconditionError

_VARIABLE_TESTS = {
    "VarHandleOp": "VarIsInitializedOp",
    "Variable": "IsVariableInitialized",
    "VariableV2": "IsVariableInitialized",
}
_TABLE_TESTS = {"HashTable": "LookupTableFind", "HashTableV2": "LookupTableFindV2"}


def _is_table_set(session: Session, table: Operation) -> bool:
    dtypes = (DType(table.attr(name)) for name in ("key_dtype", "value_dtype"))
    key, default = (b"" if dtype is DType.string else np.zeros((), dtype) for dtype in dtypes)
    with session.graph.as_default():
        found = getattr(ops, _TABLE_TESTS[table.type])(table.outputs[0], key, default)
    try:
        session.run(found)
    except FailedPreconditionError:
        return False
    return True


def unset_state(session: Session, signatures: Mapping[str, SignatureInfo]) -> dict[str, list[Operation]]:
    """For each signature that has any. It adds nodes to the graph."""
    graph = session.graph
    used = {key: signature.nodes(graph) for key, signature in signatures.items()}
    nodes = {node for some in used.values() for node in some}
    with graph.as_default():
        variables = (node for node in nodes if node.type in _VARIABLE_TESTS)
        tests = {node: getattr(ops, _VARIABLE_TESTS[node.type])(node.outputs[0]) for node in variables}
    unset = {node for node, is_set in (session.run(tests) if tests else {}).items() if not is_set}
    unset |= {node for node in nodes if node.type in _TABLE_TESTS and not _is_table_set(session, node)}
    if unset:
        outline = Outline(graph.to_graph_def())
        reached = [outline.nodes[node.name] for node in nodes]
        unset = {node for node in unset if not outline.sets(reached, node.name)}
    found = {key: sorted(unset.intersection(some), key=lambda node: node.name) for key, some in used.items()}
    return {key: some for key, some in found.items() if some}
