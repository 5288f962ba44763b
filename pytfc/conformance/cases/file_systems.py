"""File systems (filesystem_interface.h)."""

import posixpath
from collections.abc import Callable
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import FLOAT, Context
from pytfc.conformance.plugins import fill, plugin
from pytfc.conformance.registry import case
from pytfc.errors import Code


class Store:
    """A file system in a dict, with few operations. A directory is None."""

    def __init__(self, c: Api) -> None:
        self.c = c
        self.entries: dict[str, bytearray | None] = {"/": None}
        self.open: dict[Any, bytearray] = {}
        self.allocated: set[Any] = set()

    def allocate(self, ctype: str, initial: Any = None) -> Any:
        memory = self.c.new(ctype, initial)
        self.allocated.add(self.c.ffi.cast("void *", memory))
        return memory

    def free(self, memory: Any) -> None:
        if memory:
            self.allocated.remove(memory)

    def name(self, path: Any) -> str:
        return str(self.c.ffi.string(path).decode())

    def exists(self, _: Any, path: Any, status: Any) -> bool:
        found = self.name(path) in self.entries
        self.c.TF_SetStatus(status, Code.OK if found else Code.NOT_FOUND, f"no {self.name(path)} here")
        return found

    def stat(self, system: Any, path: Any, stats: Any, status: Any) -> None:
        if self.exists(system, path, status):
            data = self.entries[self.name(path)]
            stats[0] = [len(data or b""), 0, data is None]

    def open_for_reading(self, system: Any, path: Any, file: Any, status: Any) -> None:
        if self.exists(system, path, status):
            handle = self.c.ffi.cast("void **", file)[0] = self.c.ffi.cast("void *", self.c.new("int *"))
            self.open[handle] = self.entries[self.name(path)] or bytearray()

    def open_for_writing(self, system: Any, path: Any, file: Any, status: Any) -> None:
        assert posixpath.dirname(self.name(path)) in self.entries
        self.open_for_reading(system, self.c.new("char[]", b"/"), file, status)
        self.entries[self.name(path)] = self.open[file.plugin_file]

    def read(self, file: Any, offset: int, size: int, buffer: Any, status: Any) -> int:
        data = self.open[file.plugin_file][offset : offset + size]
        self.c.ffi.memmove(buffer, data, len(data))
        self.c.TF_SetStatus(status, Code.OK if len(data) == size else Code.OUT_OF_RANGE, "short")
        return len(data)

    def children(self, _: Any, path: Any, entries: Any, __: Any) -> int:
        names = [name for name in self.entries if name != "/" and posixpath.dirname(name) == self.name(path)]
        entries[0] = self.allocate(
            "char *[]", [self.allocate("char[]", posixpath.basename(name).encode()) for name in names] or 1
        )
        return len(names)

    def delete(self, path: Any, is_directory: bool, status: Any) -> None:
        if not self.exists(None, path, status):
            return
        if (self.entries[self.name(path)] is None) == is_directory:
            del self.entries[self.name(path)]
        else:
            self.c.TF_SetStatus(status, Code.FAILED_PRECONDITION, "the wrong kind")

    def table(self, ctype: str, **functions: Callable[..., Any]) -> Any:
        """What a function gives is dropped unless C wants it."""
        table = self.allocate(f"{ctype} *")

        def adapted(name: str) -> Callable[..., Any]:
            is_void = self.c.ffi.typeof(getattr(table, name)).result.kind == "void"
            return lambda *arguments: (functions[name](*arguments), None)[is_void]

        fill(self.c, table, {name: adapted(name) for name in functions})
        return table

    def scheme(self, name: bytes) -> dict[str, Any]:
        def cleanup(file: Any) -> None:
            del self.open[self.c.ffi.cast("void **", file)[0]]

        tables = {
            "filesystem_ops": self.table(
                "TF_FilesystemOps",
                init=lambda *_: None,
                cleanup=lambda _: None,
                new_random_access_file=self.open_for_reading,
                new_writable_file=self.open_for_writing,
                create_dir=lambda _, path, __: self.entries.setdefault(self.name(path), None),
                delete_file=lambda _, path, status: self.delete(path, False, status),
                delete_dir=lambda _, path, status: self.delete(path, True, status),
                path_exists=self.exists,
                stat=self.stat,
                get_children=self.children,
            ),
            "random_access_file_ops": self.table("TF_RandomAccessFileOps", cleanup=cleanup, read=self.read),
            "writable_file_ops": self.table(
                "TF_WritableFileOps",
                cleanup=cleanup,
                close=lambda *_: None,
                append=lambda file, data, size, _: self.open[file.plugin_file].extend(
                    self.c.ffi.buffer(data, size)
                ),
            ),
        }
        sizes = {f"{key}_size": self.c.ffi.sizeof(table[0]) for key, table in tables.items()}
        return {"scheme": self.allocate("char[]", name), **tables, **sizes}

    def register(self, *schemes: bytes, change: Callable[[Any], None] = lambda _: None) -> "Store":
        def init(pointer: Any) -> None:
            info = self.c.ffi.cast("TF_FilesystemPluginInfo *", pointer)
            info.num_schemes = len(schemes)
            info.ops = self.allocate("TF_FilesystemPluginOps[]", [self.scheme(name) for name in schemes])
            fill(
                self.c,
                info,
                {
                    "plugin_memory_allocate": lambda size: self.allocate("char[]", size),
                    "plugin_memory_free": self.free,
                },
            )
            change(info.ops[len(schemes) - 1])

        self.c.TF_RegisterFilesystemPlugin(plugin(self.c, TF_InitPlugin=init))
        return self


@case()
def file_ops_go_through_it(c: Api) -> None:
    store, context = Store(c).register(b"mem"), Context(c)
    context.call("WriteFile", "mem://host/a/b/../c//note", "hello")
    assert store.entries["/a/c/note"] == bytearray(b"hello")
    assert context.value("ReadFile", "mem:///a/c/note") == b"hello"
    assert (store.open, store.allocated) == ({}, set())


@case()
def its_error_keeps_code_and_message(c: Api) -> None:
    Store(c).register(b"mem")
    with c.fails(Code.NOT_FOUND, "no /absent here"):
        Context(c).value("ReadFile", "mem:///absent")


@case()
def env_calls_go_through_it(c: Api) -> None:
    store = Store(c).register(b"mem")
    c.TF_CreateDir("mem:///d")
    file, stats, name = c.new("TF_WritableFileHandle **"), c.new("TF_FileStatistics *"), c.new("char **")
    c.TF_NewWritableFile("mem:///d/f", file)
    c.TF_AppendWritableFile(file[0], "abc", 3)
    c.TF_FlushWritableFile(file[0])
    c.TF_SyncWritableFile(file[0])
    c.TF_CloseWritableFile(file[0])
    c.TF_FileStat("mem:///d/f", stats)
    children = c.TF_GetChildren("mem:///d")
    assert c.TF_StringStreamNext(children, name) and (c.ffi.string(name[0]), stats.length) == (b"f", 3)
    c.TF_StringStreamDone(children)
    c.TF_DeleteRecursively("mem:///d", c.new("int64_t *"), c.new("int64_t *"))
    assert (store.entries, store.open, store.allocated) == ({"/": None}, {}, set())


@case()
def checkpoint_needs_no_rename(c: Api) -> None:
    store, context = Store(c).register(b"mem"), Context(c)
    context.call("SaveV2", "mem:///saved/weights", ["w"], [""], ([1.0, 2.0],))
    assert sorted(store.entries) == [
        "/",
        "/saved",
        "/saved/weights.data-00000-of-00001",
        "/saved/weights.index",
    ]
    assert context.value("RestoreV2", "mem:///saved/weights", ["w"], [""], dtypes=[FLOAT]) == [1.0, 2.0]
    assert context.value("MatchingFiles", "mem:///s*/*.index") == [b"mem:///saved/weights.index"]
    assert store.open == {}


@case()
def plugin_translates_names(c: Api) -> None:
    store = Store(c)

    def translate(_: Any, uri: Any) -> Any:
        return store.allocate("char[]", b"/" + c.ffi.string(uri).upper().replace(b"/", b"_"))

    store.register(b"mem", change=lambda ops: fill(c, ops.filesystem_ops, {"translate_name": translate}))
    store.entries["/MEM:__A_B"] = bytearray(b"found")
    assert (Context(c).value("ReadFile", "mem://a/b"), store.allocated) == (b"found", set())


@case(stock="reads only through random access files")
def memory_regions_are_enough_to_read(c: Api) -> None:
    store, data = Store(c), c.new("char[]", b"mapped")

    def use_regions(ops: Any) -> None:
        ops.filesystem_ops.new_random_access_file = c.ffi.NULL
        fill(c, ops.filesystem_ops, {"new_read_only_memory_region_from_file": store.open_for_reading})
        ops.read_only_memory_region_ops = store.table(
            "TF_ReadOnlyMemoryRegionOps",
            cleanup=lambda _: store.open.clear(),
            data=lambda _: data,
            length=lambda _: 6,
        )
        ops.read_only_memory_region_ops_size = c.ffi.sizeof("TF_ReadOnlyMemoryRegionOps")

    store.register(b"mem", change=use_regions).entries["/f"] = bytearray(6)
    assert (Context(c).value("ReadFile", "mem:///f"), store.open) == (b"mapped", {})


@case()
def scheme_is_registered_once(c: Api) -> None:
    Store(c).register(b"mem")
    with c.fails(Code.ALREADY_EXISTS):
        Store(c).register(b"mem")


FAULTS: dict[str, Callable[[Api, Any], None]] = {
    "abi": lambda _, ops: setattr(ops, "filesystem_ops_abi", 3),
    "no_init": lambda c, ops: setattr(ops.filesystem_ops, "init", c.ffi.NULL),
    "no_cleanup": lambda c, ops: setattr(ops.writable_file_ops, "cleanup", c.ffi.NULL),
}


@case(each=FAULTS)
def bad_table_is_refused(c: Api, spoil: Callable[[Api, Any], None]) -> None:
    with c.fails(Code.FAILED_PRECONDITION):
        Store(c).register(b"mem", change=lambda ops: spoil(c, ops))
    with c.fails(Code.UNIMPLEMENTED):
        c.TF_CreateDir("mem:///d")


@case(stock="keeps the good scheme")
def one_bad_scheme_refuses_all(c: Api) -> None:
    store = Store(c)
    with c.fails(Code.ALREADY_EXISTS):
        store.register(b"mem", b"file")
    with c.fails(Code.UNIMPLEMENTED):
        c.TF_CreateDir("mem:///d")
    assert store.allocated == set()
