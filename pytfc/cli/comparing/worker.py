"""Runs a model on one library, through the C ABI alone, for requests that come pickled on standard input."""

from __future__ import annotations

import ctypes
import os
import pickle
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytfc._binding._arrays import Array
from pytfc.cli._memory import peak_memory, resident_memory
from pytfc.conformance.api import Api, CallFailed, MissingSymbol, Port
from pytfc.conformance.helpers import new_tensor, tensor_array


class Addition(NamedTuple):
    """Nodes to import, which take the `shared` tensors from the graph."""

    graph_def: bytes
    prefix: str
    shared: Sequence[str]


class ModelFiles(NamedTuple):
    folder: bytes
    """Of a SavedModel. A frozen graph is the first of the `additions` instead."""
    tags: Sequence[str]
    additions: Sequence[Addition]
    config: bytes
    set_up: Sequence[tuple[Mapping[str, Array], Sequence[str]]] = ()
    """The feeds and targets of the runs that restore a graph's variables and fill its tables."""
    grants: Sequence[bytes] | None = None
    """For pytfc's own library: the folders that the model may use."""
    environment: Mapping[str, str] = {}
    """The variables to set before it is loaded."""


class Worker:
    def __init__(self, library: str) -> None:
        before = resident_memory()
        start = time.perf_counter()
        ctypes.CDLL(library)
        self._seconds_to_open = time.perf_counter() - start
        opened = resident_memory()
        self._c = Api(library)
        self._python_memory = before + resident_memory() - opened
        self._graph: Any = None
        self._session: Any = None
        self._results: list[Any] = []

    def describe(self) -> tuple[str, float]:
        """The library's version, and the time that it took to open."""
        return self._c.TF_Version(), self._seconds_to_open

    def memory(self) -> int:
        return max(0, peak_memory() - self._python_memory)

    def _port(self, name: str) -> Port:
        node, _, slot = name.partition(":")
        operation = self._c.TF_GraphOperationByName(self._graph, node)
        if operation is None:
            raise LookupError(f"The graph has no node {node}")
        return Port(operation, int(slot or 0))

    def _add(self, addition: Addition) -> None:
        c = self._c
        data = addition.graph_def
        options = c.TF_NewImportGraphDefOptions()
        buffer = c.lib.TF_NewBufferFromString(data, len(data))
        c.TF_ImportGraphDefOptionsSetPrefix(options, addition.prefix)
        for name in addition.shared:
            port = self._port(name)
            c.TF_ImportGraphDefOptionsAddInputMapping(options, name.partition(":")[0], port.slot, port)
        c.TF_GraphImportGraphDef(self._graph, buffer, options)
        c.lib.TF_DeleteBuffer(buffer)

    def load(self, model: ModelFiles) -> float:
        """Starts afresh, and gives the seconds that the library took."""
        c = self._c
        c.delete_all()
        self._results = []
        os.environ.update(model.environment)
        start = c.seconds_in_calls
        self._graph = c.TF_NewGraph()
        options = c.TF_NewSessionOptions()
        c.TF_SetConfig(options, model.config, len(model.config))
        if model.grants is not None:
            c.TFC_SessionOptionsLimitFiles(options, list(model.grants), len(model.grants))
        if model.folder:
            tags = list(model.tags), len(model.tags)
            self._session = c.TF_LoadSessionFromSavedModel(
                options, None, model.folder, *tags, self._graph, None
            )
        for addition in model.additions:
            self._add(addition)
        if not model.folder:
            self._session = c.TF_NewSession(self._graph, options)
        times = [self.run(feeds, (), 0, targets)[0] for feeds, targets in model.set_up]
        return c.seconds_in_calls - start + sum(times)

    def _drop_results(self) -> None:
        for tensor in self._results:
            self._c.lib.TF_DeleteTensor(tensor)
        self._results = []

    def run(
        self,
        feeds: Mapping[str, Array],
        fetches: Sequence[str],
        seconds: float = 0,
        targets: Sequence[str] = (),
    ) -> list[float]:
        """Runs once, or for that long, and gives the time of each run. `result` has those of the last."""
        c = self._c
        ffi = self._c.ffi
        lib = self._c.lib
        inputs, outputs = (ffi.new("TF_Output[]", [*map(self._port, names)]) for names in (feeds, fetches))
        tensors = ffi.new("TF_Tensor *[]", [c.disown(new_tensor(c, value)) for value in feeds.values()])
        results = ffi.new("TF_Tensor *[]", len(fetches))
        status = ffi.gc(lib.TF_NewStatus(), lib.TF_DeleteStatus)
        nodes = ffi.new("TF_Operation *[]", [self._port(name).oper for name in targets])
        lists = inputs, tensors, len(feeds), outputs, results, len(fetches), nodes, len(nodes)
        times = list[float]()
        end = time.perf_counter() + seconds
        try:
            while not times or time.perf_counter() < end:
                self._drop_results()
                start = time.perf_counter()
                lib.TF_SessionRun(self._session, ffi.NULL, *lists, ffi.NULL, status)
                times.append(time.perf_counter() - start)
                if code := lib.TF_GetCode(status):
                    raise CallFailed("TF_SessionRun", code, c.TF_Message(status), None)
                self._results = list(results)
        finally:
            for tensor in tensors:
                lib.TF_DeleteTensor(tensor)
        return times

    def result(self, index: int) -> Array:
        array: Array = tensor_array(self._c, self._results[index])
        return array


def main(library: str) -> None:
    """Each reply is a status code, and then a value or a message."""
    # Whatever the library prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        worker = Worker(library)
    except OSError as error:
        sys.exit(str(error))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = 0, getattr(worker, method)(*arguments)
        except CallFailed as error:
            reply = error.code, error.message
        except MissingSymbol as symbol:
            sys.exit(f"It does not export {symbol}")
        except LookupError as error:
            sys.exit(str(error))
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main(sys.argv[1])
