"""The file systems of fsspec: archives, object stores and many more."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Iterable
from typing import IO, Any

from pytfc._plugins._file_system import FileInfo, FileSystem


class FsspecFileSystem(FileSystem):
    """Serves `scheme://PATH` as `PATH` of an fsspec file system."""

    def __init__(self, system: Any) -> None:
        self._system = system

    def _find(self, url: str) -> tuple[Any, str]:
        return self._system, url.partition("://")[2]

    def open(self, path: str, mode: str) -> IO[bytes]:
        system, inner = self._find(path)
        try:
            file: IO[bytes] = system.open(inner, mode)
        except KeyError:  # As from a zip archive.
            raise FileNotFoundError(inner) from None
        return file

    def stat(self, path: str) -> FileInfo:
        system, inner = self._find(path)
        info = system.info(inner)
        return FileInfo(info.get("size") or 0, info["type"] == "directory")

    def listdir(self, path: str) -> Iterable[str]:
        system, inner = self._find(path)
        return [name.rstrip("/").rpartition("/")[2] for name in system.ls(inner, detail=False)]

    def mkdir(self, path: str) -> None:
        system, inner = self._find(path)
        system.makedirs(inner, exist_ok=True)

    def rmdir(self, path: str) -> None:
        system, inner = self._find(path)
        system.rmdir(inner)

    def remove(self, path: str) -> None:
        system, inner = self._find(path)
        system.rm_file(inner)

    def rename(self, source: str, target: str) -> None:
        system, inner = self._find(source)
        system.mv(inner, self._find(target)[1])


class Mount:
    """Serves one fsspec URL as "fsspec://NUMBER/PATH", for as long as this object lives.

    The library adds names to the end of a path, which would spoil a chained URL such as "zip://model::a.zip".
    """

    def __init__(self, url: str) -> None:
        try:
            import fsspec
        except ImportError:
            raise ImportError(f"Reading {url} needs fsspec: pip install fsspec") from None
        self.system, path = fsspec.core.url_to_fs(url)
        self.root, number = "/" if path.startswith("/") else "", str(next(_serial))
        self.url = f"fsspec://{number}/{path.lstrip('/')}"
        with _lock:
            if not _Mounted.is_registered:
                _Mounted(None).register("fsspec")
                _Mounted.is_registered = True
            _mounts[number] = self


class _Mounted(FsspecFileSystem):
    is_registered = False

    def _find(self, url: str) -> tuple[Any, str]:
        number, _, path = url.partition("://")[2].partition("/")
        mount = _mounts.get(number)
        if mount is None:
            raise FileNotFoundError(url)
        return mount.system, mount.root + path


_serial, _lock = itertools.count(), threading.Lock()
_mounts: weakref.WeakValueDictionary[str, Mount] = weakref.WeakValueDictionary()
