"""A model's session, with the files that it came from."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from pathlib import Path

from pytfc._binding import _proto
from pytfc._binding._calls import NULL, Pointer, buffer_bytes, c_path, call, empty_buffer, lib
from pytfc._eager import _scope
from pytfc._eager._context import default_context
from pytfc._graph._graph import Graph
from pytfc._graph._session import Session
from pytfc._model import _info
from pytfc._model._info import SignatureInfo
from pytfc._model._state import ModelState
from pytfc._model._url_path import ModelPath
from pytfc.errors import ClosedError, FailedPreconditionError, PermissionDeniedError


def _stamp(file: ModelPath) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None


class ModelSource:
    """Training and saving need more of saved_model.pb than a session keeps. They read it again."""

    def __init__(
        self, path: ModelPath, session: Session, tags: tuple[str, ...] = (), file: ModelPath | None = None
    ) -> None:
        self.path, self.session, self.tags, self.is_frozen = path, session, tags, file is None
        self.is_confined = False
        self._file = file and file.absolute()
        self._stamp = file and _stamp(file)
        self._contents = self.converted = b""
        self._state: ModelState | None = None
        self._lock = threading.RLock()

    @property
    def state(self) -> ModelState:
        with self._lock:
            if self.session.closed:
                raise ClosedError("This Model is closed")
            if self._state is None:
                if self._file:
                    if _stamp(self._file) != self._stamp:
                        raise FailedPreconditionError(
                            f"{self._file} has changed since it was loaded: load it again"
                        )
                    self._contents = self._file.read_bytes()
                self._state = ModelState(self.session, self.tags, self.converted or self._contents)
            return self._state

    def wait_for_writes(self) -> None:
        """A session knows nothing of the ops on its variables that an asynchronous executor still holds."""
        if self._state is not None:
            (_scope.current().context or default_context()).executor.wait()

    def refuse_if_confined(self, action: str) -> None:
        """For what would run the model's ops, or follow its links, outside its session."""
        if self.is_confined:
            raise PermissionDeniedError(f"A model in confined mode cannot {action}")

    def save(self, target: Path) -> None:
        from pytfc._model import _writer

        self.refuse_if_confined("be saved")
        saver = self.state.meta_graph.get("saver_def")
        if self._file is None:
            raise FailedPreconditionError(
                "A frozen graph has no weights to save. See model.graph.to_graph_def()"
            )

        self.wait_for_writes()

        def write_checkpoint(prefix: Path) -> None:
            if saver:
                self.session.run(saver["save_tensor_name"], {saver["filename_tensor_name"]: bytes(prefix)})

        _writer.write(target, self._file.name, self._contents, self._file.parent, write_checkpoint)

    def close(self) -> None:
        self.session.close()
        self.session.graph.close()
        with self._lock:
            self._state, self._contents = None, b""


def open_model(
    path: ModelPath, tags: str | Iterable[str] | None, options: Pointer
) -> tuple[ModelSource, dict[str, SignatureInfo]]:
    session = Session.__new__(Session)
    if not path.is_dir():
        graph = _info.read_frozen_graph(path)
        session._take(graph, call(lib.TF_NewSession, graph.pointer, options))
        return ModelSource(path, session), {}
    meta_graph, graph = _info.find_meta_graph(path, tags), Graph()
    chosen_tags, infos, restore_op = meta_graph.tags, meta_graph.signatures, meta_graph.restore_op
    del meta_graph  # It holds the whole file, which the next call reads for itself.
    is_text = not (path / "saved_model.pb").exists()
    source = ModelSource(
        path, session, chosen_tags, path / ("saved_model.pbtxt" if is_text else "saved_model.pb")
    )
    names, message = _info.c_tags(chosen_tags), empty_buffer() if is_text else NULL
    arguments = options, NULL, c_path(path), names, len(names), graph.pointer, message
    session._take(graph, call(lib.TF_LoadSessionFromSavedModel, *arguments))
    _info.check_weights(path, graph, restore_op, infos.values())
    if is_text:
        source.converted = _proto.encode("StateOfModel", {"meta_graphs": [buffer_bytes(message)]})
    return source, infos
