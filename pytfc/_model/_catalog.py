"""The objects that a TensorFlow 2 model was saved with, as the library lists them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytfc._binding._calls import NULL, Pointer, c_text, call, lib, text
from pytfc._graph._graph import Graph, Output
from pytfc._model._info import DEFAULT_SIGNATURE, SignatureInfo, signature_info
from pytfc.errors import NotFoundError


class Trace(NamedTuple):
    key: str
    info: SignatureInfo
    constants: str
    function: str
    pointer: Pointer


def trace_of(pointer: Pointer) -> Trace:
    info = signature_info(pointer.signature)._replace(done=text(pointer.done))
    return Trace(text(pointer.signature.key), info, text(pointer.constants), text(pointer.function), pointer)


class Catalog:
    """The pointers that it gives last as long as it does. Without a pointer of its own, it is empty."""

    def __init__(self, pointer: Pointer | None = None) -> None:
        self._pointer = pointer

    def item(self, index: int) -> Pointer:
        """The root is the first, and NULL follows the last."""
        return call(lib.TFC_SavedObjectsItem, self._pointer, index) if self._pointer else NULL

    def __iter__(self) -> Iterator[Pointer]:
        return itertools.takewhile(bool, map(self.item, itertools.count()))

    def public_traces(self) -> list[Trace]:
        return [trace_of(item.traces[i]) for item in self if item.is_public for i in range(item.num_traces)]

    def function_paths(self) -> list[str]:
        return [text(item.path) for item in self if item.is_public and item.num_traces]

    def find(self, key: str) -> Trace | None:
        with contextlib.suppress(NotFoundError):
            return trace_of(call(lib.TFC_FindTrace, self._pointer, c_text(key))) if self._pointer else None
        return None

    def choose(self, signatures: Sequence[str], key: str | None) -> str | Trace:
        """A signature's key, or a trace. With no `key`: the default one, `__call__`, or the only one."""
        if key is None and len(signatures) == 1:
            return signatures[0]
        if (key or DEFAULT_SIGNATURE) in signatures:
            return key or DEFAULT_SIGNATURE
        paths = self.function_paths()
        only = paths[0] if len(paths) == 1 and not signatures else "__call__"
        if trace := self.find(key or only):
            return trace
        if not signatures and not paths:
            raise NotFoundError(
                "The model has no signature. Name the tensors of its graph as inputs and outputs"
            )
        known = ([", ".join(signatures)] if signatures else []) + (
            [f"the functions {', '.join(paths)}"] if paths else []
        )
        raise NotFoundError(
            f"The model has no signature {key or DEFAULT_SIGNATURE!r}. It has: {'; '.join(known)}"
        )

    def add_trace(self, graph: Graph, trace: Trace) -> None:
        call(lib.TFC_GraphAddTrace, graph.pointer, self._pointer, trace.pointer)

    def signatures_to_cut(
        self, graph: Graph, signatures: Mapping[str, SignatureInfo], key: str | None
    ) -> Mapping[str, SignatureInfo]:
        """Where `inputs=` and `outputs=` look: in the signatures, or else in the chosen function."""
        trace = None if key in signatures or (signatures and not key) else self.find(key or "__call__")
        if trace is None:
            return signatures
        self.add_trace(graph, trace)
        return {key or DEFAULT_SIGNATURE: trace.info.by_parts()}

    def tensor(self, graph: Graph, index: int) -> Output:
        port = call(lib.TFC_SavedObjectTensor, graph.pointer, self._pointer, index)
        return graph._output(port.oper, port.index)

    def variables(self, graph: Graph) -> dict[str, bool]:
        """Whether each is trainable, by the name of its node, in the order of the model's objects."""
        found = {}
        for index, item in enumerate(self):
            if item.kind == lib.TFC_SAVED_VARIABLE:
                with contextlib.suppress(NotFoundError):
                    found[self.tensor(graph, index).operation.name] = bool(item.is_trainable)
        return found
