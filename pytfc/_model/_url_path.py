"""A path on one of the library's file systems, with as much of pathlib as finding a model needs."""

from __future__ import annotations

import contextlib
import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from pytfc import ops
from pytfc._binding._calls import c_text, call, ffi, lib, own, text
from pytfc._binding._status import Status
from pytfc._eager import _scope
from pytfc.errors import NotFoundError, UnimplementedError

if TYPE_CHECKING:
    from pytfc._plugins._fsspec import Mount

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_STAGING_FOLDER = ".pytfc-save"


class _Stat(NamedTuple):
    st_size: int
    st_mtime_ns: int
    is_directory: bool


class UrlPath:
    def __init__(self, url: str, mount: Mount | None = None) -> None:
        scheme, _, rest = url.partition("://")
        self._url = f"{scheme}://{rest.rstrip('/')}"
        self._mount = mount
        self.name = posixpath.basename(rest.rstrip("/"))
        self.stem, self.suffix = posixpath.splitext(self.name)

    @classmethod
    def reach(cls, url: str) -> UrlPath:
        """Through a file system that is registered for its scheme, or else through fsspec."""
        from pytfc._plugins import _fsspec

        _fsspec.drop_listings_of_scheme(url.partition("://")[0])
        try:
            cls(url).exists()
        except UnimplementedError:
            mount = _fsspec.Mount(url)
            return cls(mount.url, mount)
        return cls(url)

    def drop_cached_files(self) -> None:
        """Ends a load, during which a mount keeps the files that are read more than once."""
        if self._mount:
            self._mount.cached_files = None

    def __fspath__(self) -> str:
        return self._url

    __str__ = __fspath__

    def __truediv__(self, name: str) -> UrlPath:
        return UrlPath(f"{self._url}/{name}", self._mount)

    @property
    def parent(self) -> UrlPath:
        return UrlPath(self._url.removesuffix(self.name), self._mount)

    def absolute(self) -> UrlPath:
        return self

    def stat(self) -> _Stat:
        stats = ffi.new("TF_FileStatistics *")
        call(lib.TF_FileStat, c_text(self._url), stats)
        return _Stat(stats.length, stats.mtime_nsec, stats.is_directory)

    def _is(self, directory: bool) -> bool:
        try:
            return self.stat().is_directory == directory
        except (NotFoundError, FileNotFoundError):
            return False

    def is_dir(self) -> bool:
        return self._is(directory=True)

    def is_file(self) -> bool:
        return self._is(directory=False)

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def iterdir(self) -> Iterator[UrlPath]:
        with Status() as status:  # There is a stream to free even after a failure.
            names = own(lib.TF_GetChildren(c_text(self._url), status.pointer), lib.TF_StringStreamDone)
            status.check()
        name = ffi.new("char **")
        while lib.TF_StringStreamNext(names, name):
            yield self / text(name[0])

    def read_bytes(self) -> bytes:
        with _scope.at_top():
            data: bytes = ops.ReadFile(c_text(self._url)).item()
        return data

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.read_bytes())


ModelPath: TypeAlias = Path | UrlPath


def has_graph_file(folder: ModelPath) -> bool:
    return any((folder / name).is_file() for name in GRAPH_FILES)


def readable_folder(folder: ModelPath) -> ModelPath:
    """Where the library reads a SavedModel: in its staging folder, if a save was cut short there."""
    staging = folder / _STAGING_FOLDER
    return staging if not has_graph_file(folder) and has_graph_file(staging) else folder


def model_files(folder: ModelPath) -> list[ModelPath]:
    """The graph, the checkpoint and the assets of a SavedModel."""
    folder = readable_folder(folder)
    found: list[ModelPath] = [folder / name for name in GRAPH_FILES]
    for inner in folder / "variables", folder / "assets":
        # A file system that cannot list is enough for loading.
        with contextlib.suppress(UnimplementedError):
            found += inner.iterdir() if inner.is_dir() else ()
    return [path for path in found if path.is_file()]


def is_url(name: str) -> bool:
    return bool(re.match(r"(?!file:|[A-Za-z]:)[\w+.:-]+://", name))
