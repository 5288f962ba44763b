"""The file systems of fsspec: archives, object stores and many more."""

from __future__ import annotations

import io
import itertools
import posixpath
import re
import threading
import weakref
from collections.abc import Iterable
from typing import IO, Any

from pytfc._plugins._file_system import FileInfo, FileSystem

_SMALL_FILE_SIZE = 1 << 20
_registered: dict[str, Any] = {}
_serial = itertools.count()
_lock = threading.Lock()
_mounts: weakref.WeakValueDictionary[str, Mount] = weakref.WeakValueDictionary()


class FsspecFileSystem(FileSystem):
    """Serves `scheme://PATH` as `PATH` of an fsspec file system."""

    def __init__(self, system: Any) -> None:
        self._system = system

    def register(self, scheme: str) -> None:
        super().register(scheme)
        _registered[scheme] = self._system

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
        modified = info.get("mtime")
        modified_ns = int(modified * 1e9) if isinstance(modified, int | float) else 0
        return FileInfo(info.get("size") or 0, info["type"] == "directory", modified_ns)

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


def _drop_listings(system: Any) -> None:
    """fsspec shares its instances, and they remember listings for ever, which would hide a new version."""
    if system is not None:
        system.invalidate_cache()
        system.dircache.clear()


def drop_listings_of_scheme(scheme: str) -> None:
    _drop_listings(_registered.get(scheme))


class Mount:
    """Serves one fsspec URL as "fsspec://NUMBER/PATH", for as long as this object lives.

    The library adds names to the end of a path, which would spoil a chained URL such as "zip://model::a.zip".
    """

    def __init__(self, url: str) -> None:
        try:
            import fsspec
            from fsspec.archive import AbstractArchiveFileSystem
        except ImportError:
            raise ImportError(f"Reading {url} needs fsspec: pip install fsspec") from None
        if "::" in url:  # The store that holds the archive.
            _drop_listings(fsspec.core.url_to_fs(url.rpartition("::")[2])[0])
        self.system, path = fsspec.core.url_to_fs(url)
        _drop_listings(self.system)
        # A load reads its graph and its small files twice. None once the load is over.
        self.cached_files: dict[str, bytes] | None = {}
        self.root = "/" if path.startswith("/") else ""
        number = str(next(_serial))
        if isinstance(self.system, AbstractArchiveFileSystem):
            path = posixpath.normpath(f"/{path}")
            # As `tar -C folder .` writes them.
            if any(name.startswith("./") for name in self.system.find("")):
                self.root = "./"
        self.url = f"fsspec://{number}/{path.lstrip('/')}"
        with _lock:
            if not _Mounted.is_registered:
                _Mounted(None).register("fsspec")
                _Mounted.is_registered = True
            _mounts[number] = self


class _Mounted(FsspecFileSystem):
    is_registered = False

    def _mount(self, url: str) -> tuple[Mount, str]:
        number, _, path = url.partition("://")[2].partition("/")
        mount = _mounts.get(number)
        if mount is None:
            raise FileNotFoundError(url)
        return mount, path

    def _find(self, url: str) -> tuple[Any, str]:
        mount, path = self._mount(url)
        return mount.system, mount.root + path

    def open(self, path: str, mode: str) -> IO[bytes]:
        cache = self._mount(path)[0].cached_files
        is_large_part = re.search(r"/(assets|variables)/", path) and self.stat(path).size > _SMALL_FILE_SIZE
        if cache is None or mode != "rb" or is_large_part:
            return super().open(path, mode)
        if path not in cache:
            with super().open(path, mode) as file:
                cache[path] = file.read()
        return io.BytesIO(cache[path])
