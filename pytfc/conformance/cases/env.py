"""Files, clocks, threads and shared libraries. Each case starts in an empty folder."""

import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import CPU0, Context
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _drain(c: Api, stream: Any) -> list[str]:
    item, items = c.new("char **"), []
    while c.TF_StringStreamNext(stream, item):
        items.append(c.ffi.string(item[0]).decode())
    c.TF_StringStreamDone(stream)
    return items


@case()
def folders(c: Api) -> None:
    c.TF_CreateDir("a")
    with c.fails(Code.ALREADY_EXISTS):
        c.TF_CreateDir("a")
    with c.fails(Code.NOT_FOUND):
        c.TF_CreateDir("b/c")
    Path("a/file").touch()
    with c.fails(Code.FAILED_PRECONDITION):
        c.TF_DeleteDir("a")
    c.TF_DeleteFile("a/file")
    with c.fails(Code.NOT_FOUND):
        c.TF_DeleteFile("a/file")
    c.TF_DeleteDir("a")
    assert not Path("a").exists()


@case()
def writing_replaces_a_file(c: Api) -> None:
    path, handle = Path("file"), c.new("TF_WritableFileHandle **")
    path.write_bytes(b"what was there before")
    c.TF_NewWritableFile("file", handle)
    c.TF_AppendWritableFile(handle[0], b"a\0b", 3)
    c.TF_FlushWritableFile(handle[0])
    assert path.read_bytes() == b"a\0b"
    c.TF_SyncWritableFile(handle[0])
    c.TF_AppendWritableFile(handle[0], b"c", 1)
    c.TF_CloseWritableFile(handle[0])
    assert path.read_bytes() == b"a\0bc"
    with c.fails(Code.NOT_FOUND):
        c.TF_NewWritableFile("absent/file", handle)


@case()
def stat(c: Api) -> None:
    stats = c.new("TF_FileStatistics *")
    Path("file").write_bytes(b"12345")
    os.utime("file", (1000, 2000))
    for name in "file", f"file://{Path.cwd()}/file":
        c.TF_FileStat(name, stats)
        assert (stats.length, stats.mtime_nsec, stats.is_directory) == (5, 2000 * 10**9, False)
    c.TF_FileStat(".", stats)
    assert stats.is_directory
    with c.fails(Code.NOT_FOUND):
        c.TF_FileStat("absent", stats)


@case()
def unknown_scheme(c: Api) -> None:
    with c.fails(Code.UNIMPLEMENTED):
        c.TF_CreateDir("nosuchscheme:///a")


@case()
def children(c: Api) -> None:
    Path("a/b").mkdir(parents=True)
    Path(".hidden").touch()
    assert sorted(_drain(c, c.TF_GetChildren("."))) == [".hidden", "a"]
    status = c.TF_NewStatus()
    c.TF_StringStreamDone(c.TF_GetChildren("absent", status))
    assert c.TF_GetCode(status) == Code.NOT_FOUND


@case()
def recursive_deletion(c: Api) -> None:
    Path("a/b").mkdir(parents=True)
    Path("a/b/file").touch()
    files, folders = c.new("int64_t *", 9), c.new("int64_t *", 9)
    c.TF_DeleteRecursively("a", files, folders)
    assert (Path("a").exists(), files[0], folders[0]) == (False, 0, 0)
    with c.fails(Code.NOT_FOUND):
        c.TF_DeleteRecursively("a", files, folders)
    assert (files[0], folders[0]) == (0, 1)


@case()
def temporary_names(c: Api) -> None:
    assert Path(_drain(c, c.TF_GetLocalTempDirectories())[0]).is_dir()
    paths = set()
    for _ in range(2):
        text = c.TF_GetTempFileName(".txt")
        paths.add(Path(c.ffi.string(text).decode()))
        c.free(text)
    assert len(paths) == 2
    for path in paths:
        assert (path.suffix, path.parent.is_dir()) == (".txt", True)
        path.unlink(missing_ok=True)


@case()
def clocks(c: Api) -> None:
    before = time.time()
    readings = c.TF_NowSeconds(), c.TF_NowMicros() / 1e6, c.TF_NowNanos() / 1e9
    assert all(before - 1.01 <= reading <= time.time() + 0.01 for reading in readings)


@case()
def thread(c: Api) -> None:
    options, seen = c.new("TF_ThreadOptions *", [1, 1, 1]), []
    c.TF_DefaultThreadOptions(options)
    assert (options.stack_size, options.guard_size, options.numa_node) == (0, 0, -1)
    work = c.callback("void(void *)", lambda argument: seen.append((argument, threading.get_ident() == main)))
    main = threading.get_ident()
    c.TF_JoinThread(c.TF_StartThread(options, "worker", work, options))
    assert seen == [(options, False)]


@case()
def shared_library(c: Api) -> None:
    library = c.TF_LoadSharedLibrary("ucrtbase.dll" if sys.platform == "win32" else "libm.so.6")
    assert c.ffi.cast("double (*)(double)", c.TF_GetSymbolFromLibrary(library, "sqrt"))(9) == 3
    with c.fails(None):
        c.TF_GetSymbolFromLibrary(library, "no_such_symbol")
    with c.fails(None):
        c.TF_LoadSharedLibrary("./absent.so")


@case()
def unused_port(c: Api) -> None:
    with socket.socket() as listener:
        port = c.TF_PickUnusedPortOrDie()
        assert 0 < port < 65536
        listener.bind(("127.0.0.1", port))


@case()
def log_listener_hears_device_placement(c: Api) -> None:
    lines = []
    c.TF_RegisterLogListener(c.callback("void(const char *)", lambda line: lines.append(c.ffi.string(line))))
    context = Context(c)
    context.call("Abs", 1.0)
    assert lines == []
    c.TFE_ContextSetLogDevicePlacement(context.pointer, 1)
    context.call("Neg", 1.0)
    assert any(b"Neg" in line and CPU0.encode() in line for line in lines)
