"""A model's session, with the files that it came from."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytfc._binding import _proto
from pytfc._binding._calls import NULL, Pointer, buffer_bytes, c_path, call, empty_buffer, ffi, lib
from pytfc._eager import _scope
from pytfc._eager._context import default_context
from pytfc._graph._graph import Graph
from pytfc._graph._session import Session
from pytfc._model import _info
from pytfc._model._catalog import Catalog
from pytfc._model._graph_files import GraphFile
from pytfc._model._info import SignatureInfo
from pytfc._model._state import ModelState, listed_as_trainable
from pytfc._model._url_path import ModelPath, UrlPath, readable_folder
from pytfc.errors import ClosedError, FailedPreconditionError, PermissionDeniedError


class ModelSource:
    """Training needs more of saved_model.pb than a session keeps, so the file is read again for it."""

    def __init__(self, path: ModelPath, session: Session, tags: tuple[str, ...] | None = None) -> None:
        """A frozen graph has no tags."""
        self.path = path
        self.session = session
        self.tags = tags or ()
        self.is_frozen = tags is None
        self.is_confined = False
        self.is_int8 = session.precision == "int8"
        self.grants: Sequence[bytes] = ()
        # A saved_model.pbtxt, or the collections of a .meta file, as a binary SavedModel.
        self.converted = b""
        self.catalog = Catalog()
        self._own_folder = b"" if self.is_frozen else c_path(path.absolute())
        self._state: ModelState | None = None
        self._lock = threading.RLock()

    def _session_pointer(self) -> Pointer:
        if self.session.closed:
            raise ClosedError("This Model is closed")
        return self.session.pointer

    @property
    def state(self) -> ModelState:
        with self._lock:
            session = self._session_pointer()
            message = self.converted
            if self._state is None:
                if not self.is_frozen:
                    file = call(lib.TFC_SessionModelFile, session)
                    message = message or ffi.buffer(file.data, file.length)[:]
                trainable = self.catalog.variables(self.session.graph) or listed_as_trainable(
                    message, self.tags
                )
                self._state = ModelState(self.session, trainable, [self._own_folder, *self.grants])
            return self._state

    def wait_for_writes(self) -> None:
        """A session knows nothing of the ops on its variables that an asynchronous executor still holds."""
        if self._state is not None:
            (_scope.current().context or default_context()).executor.wait()

    def refuse_if_confined(self, action: str) -> None:
        """For what would run the model's ops outside its session."""
        if self.is_confined:
            raise PermissionDeniedError(f"A model in confined mode cannot {action}")

    def refuse_if_int8(self, action: str) -> None:
        if self.is_int8:
            raise FailedPreconditionError(
                f'A model in int8 is for inference, and cannot {action}. Load it with precision="float32"'
            )

    def save(self, target: str | os.PathLike[str]) -> None:
        session = self._session_pointer()
        if self.is_frozen:
            raise FailedPreconditionError(
                "Only a SavedModel can be saved, and not a frozen graph or a .meta graph. "
                "See model.graph.to_graph_def() and pytfc.Checkpoint"
            )
        self.wait_for_writes()
        call(lib.TFC_SaveModel, session, c_path(Path(target).expanduser() if os.fspath(target) else ""))

    def close(self) -> None:
        self.session.close()
        self.session.graph.close()
        with self._lock:
            self._state = None


def _open_graph_file(
    path: ModelPath, options: Pointer, is_confined: bool
) -> tuple[ModelSource, dict[str, SignatureInfo]]:
    file = GraphFile.read(path)
    session = Session.__new__(Session)
    graph = file.graph()
    session._take(graph, call(lib.TF_NewSession, graph.pointer, options))
    if file.restore_op:
        session.run(graph.operation(file.restore_op), file.weights(graph, is_confined))
    source = ModelSource(path, session)
    if file.meta_graph:
        collections = {"collection_def": file.meta_graph.get("collection_def", {})}
        source.converted = _proto.encode("StateOfModel", {"meta_graphs": [collections]})
    return source, file.signatures(graph)


def _open_saved_model(
    path: ModelPath, tags: str | Iterable[str] | None, options: Pointer
) -> tuple[ModelSource, dict[str, SignatureInfo]]:
    session = Session.__new__(Session)
    graph = Graph()
    meta_graph = _info.find_meta_graph(path, tags)
    chosen_tags = meta_graph.tags
    infos = meta_graph.signatures
    restore_op = meta_graph.restore_op
    catalog = Catalog(meta_graph.saved_objects())
    del meta_graph  # It holds the whole file, which the next call reads for itself.
    is_text = not (readable_folder(path) / "saved_model.pb").exists()
    names = _info.c_tags(chosen_tags)
    message = empty_buffer() if is_text else NULL
    arguments = options, NULL, c_path(path.absolute()), names, len(names), graph.pointer, message
    session._take(graph, call(lib.TF_LoadSessionFromSavedModel, *arguments))
    _info.check_weights(path, graph, restore_op, infos.values() if infos else [None])
    source = ModelSource(path, session, chosen_tags)
    source.catalog = catalog
    if is_text:
        source.converted = _proto.encode("StateOfModel", {"meta_graphs": [buffer_bytes(message)]})
    return source, infos


def open_model(
    path: ModelPath, tags: str | Iterable[str] | None, options: Pointer, is_confined: bool
) -> tuple[ModelSource, dict[str, SignatureInfo]]:
    lib.TFC_SessionOptionsSetLenient(options)
    try:
        if path.is_dir():
            return _open_saved_model(path, tags, options)
        return _open_graph_file(path, options, is_confined)
    finally:
        if isinstance(path, UrlPath):
            path.drop_cached_files()
