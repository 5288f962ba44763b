"""File systems written in Python. The library reads and writes the paths of their scheme through them."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from pytfc._binding import _callbacks
from pytfc._binding._calls import Pointer, c_text, call, ffi, lib

_READ_AT_ONCE = 1 << 24
# A scheme lasts as long as the process, and so must its callbacks.
_kept: list[Pointer] = []


class FileInfo(NamedTuple):
    size: int = 0
    is_directory: bool = False
    modified_ns: int = 0


class FileSystem:
    """To read, override `open`, `stat` and `listdir`; to write, the rest as well. Each gets whole URLs.

    They may be called from any thread. For what does not exist, they raise FileNotFoundError.
    """

    def open(self, path: str, mode: str) -> IO[bytes]:
        """`mode` is "rb", "wb" or "ab". A file for reading must be able to seek."""
        raise NotImplementedError(f"{type(self).__name__} cannot open files")

    def stat(self, path: str) -> FileInfo:
        raise NotImplementedError(f"{type(self).__name__} has no stat")

    def listdir(self, path: str) -> Iterable[str]:
        """The names of a folder's entries, without the folder's own."""
        raise NotImplementedError(f"{type(self).__name__} cannot list folders")

    def mkdir(self, path: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot make folders")

    def rmdir(self, path: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot remove folders")

    def remove(self, path: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot remove files")

    def rename(self, source: str, target: str) -> None:
        """Replaces `target`. Unless this is overridden, the library copies and then removes."""
        raise NotImplementedError

    def register(self, scheme: str) -> None:
        """Serves every path that begins with `scheme://`, for the rest of the process."""
        name = c_text(scheme)
        callbacks = list[Pointer]()
        ops = _allocated("TF_FilesystemPluginOps")
        ops.scheme = _c_string(name)
        for field, (kind, functions) in _tables(self).items():
            table = _allocated(kind)
            for member, function in functions.items():
                c_type = ffi.typeof(getattr(table, member))
                has_status = c_type.args[-1] is ffi.typeof("TF_Status *")
                failure = None if c_type.result.kind == "void" else -1
                callbacks.append(
                    _callbacks.callback(c_type, function, failure)
                    if has_status
                    else ffi.callback(c_type, function)
                )
                setattr(table, member, callbacks[-1])
            setattr(ops, field, table)
            setattr(ops, f"{field}_size", ffi.sizeof(kind))
        info = ffi.new(
            "TF_FilesystemPluginInfo *", [1, ops, ffi.addressof(lib, "malloc"), ffi.addressof(lib, "free")]
        )
        call(lib.TFC_RegisterFilesystem, info)
        _kept.extend(callbacks)


def _allocated(kind: str, count: int = 1) -> Pointer:
    """Zeroed memory that the library will free."""
    memory = lib.calloc(count or 1, ffi.sizeof(kind))
    if not memory:
        raise MemoryError
    return ffi.cast(f"{kind} *", memory)


def _c_string(data: bytes) -> Pointer:
    result = _allocated("char", len(data) + 1)
    ffi.memmove(result, data, len(data))
    return result


def _path(characters: Pointer) -> str:
    result: str = ffi.string(characters).decode(errors="surrogateescape")
    return result


def _stream(file: Pointer) -> IO[bytes]:
    stream: IO[bytes] = _callbacks.borrowed(file.plugin_file)[0]
    return stream


def _read(file: Pointer, offset: int, size: int, buffer: Pointer) -> int:
    """It may give less than was asked for. The library asks again, until it gets nothing."""
    stream, lock = _callbacks.borrowed(file.plugin_file)
    with lock:
        stream.seek(offset)
        data = stream.read(min(size, _READ_AT_ONCE))[:size]
    ffi.memmove(buffer, data, len(data))
    return len(data)


def _append(file: Pointer, buffer: Pointer, size: int) -> None:
    rest = memoryview(ffi.unpack(buffer, size))
    while rest:
        written = _stream(file).write(rest)
        rest = rest[len(rest) if written is None else written :]


def _clean_up(file: Pointer) -> None:
    try:
        _stream(file).close()
    finally:
        lib.pytfc_release(file.plugin_file)


def _tables(system: FileSystem) -> dict[str, tuple[str, dict[str, Any]]]:
    def opener(mode: str) -> Any:
        def open_file(_: Pointer, path: Pointer, file: Pointer) -> None:
            file.plugin_file = _callbacks.lend((system.open(_path(path), mode), threading.Lock()))

        return open_file

    def stat(_: Pointer, path: Pointer, stats: Pointer) -> None:
        stats.length, stats.is_directory, stats.mtime_nsec = system.stat(_path(path))

    def get_children(_: Pointer, path: Pointer, entries: Pointer) -> int:
        names = [c_text(name) for name in system.listdir(_path(path))]
        entries[0] = _allocated("char *", len(names))
        entries[0][0 : len(names)] = [_c_string(name) for name in names]
        return len(names)

    operations = {
        "init": lambda _: None,
        "cleanup": lambda _: None,
        "translate_name": lambda _, url: _c_string(ffi.string(url)),
        "new_random_access_file": opener("rb"),
        "new_writable_file": opener("wb"),
        "new_appendable_file": opener("ab"),
        "stat": stat,
        "get_children": get_children,
        "create_dir": lambda _, path: system.mkdir(_path(path)),
        "delete_dir": lambda _, path: system.rmdir(_path(path)),
        "delete_file": lambda _, path: system.remove(_path(path)),
    }
    if type(system).rename is not FileSystem.rename:
        operations["rename_file"] = lambda _, source, target: system.rename(_path(source), _path(target))
    writing = {
        "cleanup": _clean_up,
        "append": _append,
        "flush": lambda file: _stream(file).flush(),
        "close": lambda file: _stream(file).close(),
    }
    return {
        "filesystem_ops": ("TF_FilesystemOps", operations),
        "random_access_file_ops": ("TF_RandomAccessFileOps", {"cleanup": _clean_up, "read": _read}),
        "writable_file_ops": ("TF_WritableFileOps", writing),
    }
