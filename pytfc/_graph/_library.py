"""Copies the functions that a function calls out of their graph.

The copies get names of their own. Two models often use one name for different functions, and a context holds
one function for each name.
"""

from __future__ import annotations

import graphlib
import itertools
import re

from pytfc._binding._calls import call, call_for_bytes, ffi, lib, own
from pytfc._binding._proto import edit
from pytfc._graph._graph import Graph

_serial = itertools.count()


def with_private_callees(function_def: bytes, graph: Graph, known: set[bytes]) -> list[tuple[bytes, bytes]]:
    """The name and FunctionDef of the caller, then of all that it reaches. The `known` stay as they are.

    Each comes after its own callees: a context frees a removed callee only if it is older than its caller.
    """
    slots = ffi.new("TF_Function *[]", lib.TF_GraphNumFunctions(graph.pointer))
    count = call(lib.TF_GraphGetFunctions, graph.pointer, slots, len(slots))
    functions = [own(function, lib.TF_DeleteFunction) for function in slots[0:count]]
    by_name = {ffi.string(lib.TF_FunctionName(function)): function for function in functions}
    by_name = {name: function for name, function in by_name.items() if name not in known}
    any_name = re.compile(b"|".join(map(re.escape, by_name)))
    suffix = b"_%d" % next(_serial)
    reached: list[bytes] = []
    callees: list[set[bytes]] = []  # Of each function that has been copied, or is being copied.

    def rename(name: bytes) -> bytes:
        if name not in by_name:
            return name
        if name not in reached:
            reached.append(name)
        callees[-1].add(name)
        return name + suffix

    # The numbers are those of the fields that can hold a function's name.
    def edit_reference(data: bytes) -> bytes:
        return edit(data, {1: rename, 2: edit_attr})

    def edit_attr(entry: bytes) -> bytes:
        in_value = {1: lambda items: edit(items, {9: edit_reference}), 10: edit_reference}
        return edit(entry, {2: lambda value: edit(value, in_value)})

    def edit_node(node: bytes) -> bytes:
        return edit(node, {2: rename, 5: edit_attr}) if any_name.search(node) else node

    def copy(data: bytes) -> bytes:
        callees.append(set())
        return edit(data, {3: edit_node, 5: edit_attr})

    caller = copy(function_def)
    copies = {}
    for name in reached:  # It grows meanwhile.
        data = copy(call_for_bytes(lib.TF_FunctionToFunctionDef, by_name[name]))
        copies[name] = edit(data, {1: lambda head: edit(head, {1: lambda own_name: own_name + suffix})})
    try:
        order = list(graphlib.TopologicalSorter(dict(zip(reached, callees[1:], strict=True))).static_order())
    except graphlib.CycleError:
        order = reached
    return [(b"", caller), *((name + suffix, copies[name]) for name in order)]
