"""File systems in Python, and models behind fsspec."""

import io
import itertools
import shutil
import sys
import tarfile
import traceback
import zipfile
from collections import defaultdict

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import pytfc
from pytfc import FileInfo, errors, ops
from pytfc.cli import main
from python.graphs import write_graph
from support.programs import DIGITS

IMAGE = np.random.default_rng(0).uniform(0, 255, (1, 16, 16, 1))


def is_the_digits_model(url):
    return np.array_equal(pytfc.load(url)(IMAGE)["scores"], pytfc.load(DIGITS)(IMAGE)["scores"])


class Trickling(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 1000))


class ReadOnly(pytfc.FileSystem):
    def __init__(self):
        self.opened = []

    def local(self, path):
        if "broken" in path:
            raise ConnectionError("no line")
        return DIGITS.parent / path.partition("://")[2]

    def open(self, path, mode):
        if mode != "rb":
            raise PermissionError(path)
        self.opened.append(Trickling(self.local(path).read_bytes()))
        return self.opened[-1]

    def stat(self, path):
        return FileInfo(self.local(path).stat().st_size, self.local(path).is_dir())

    def listdir(self, path):
        return [entry.name for entry in self.local(path).iterdir()]


@pytest.fixture(scope="module")
def read_only():
    system = ReadOnly()
    system.register("digits")
    return system


def test_a_model_loads_through_a_subclass(read_only, tmp_path):
    assert is_the_digits_model("digits://model/saved_model.pb")
    pytfc.load("digits://model/").save(tmp_path / "local")
    assert is_the_digits_model(tmp_path / "local")
    assert read_only.opened
    assert all(file.closed for file in read_only.opened)


def test_exceptions_reach_the_caller_and_give_a_status(read_only):
    with pytest.raises(ConnectionError, match="no line") as caught:
        ops.ReadFile("digits://broken")
    assert traceback.extract_tb(caught.tb)[-1].name == "local"
    with pytfc.Status() as status:
        pytfc.lib.TF_DeleteFile(b"digits://model/saved_model.pb", status.pointer)
        assert (status.code, "cannot remove" in status.message) == (errors.Code.UNIMPLEMENTED, True)
    with pytest.raises(errors.NotFoundError, match="absent"):
        pytfc.load("digits://absent")
    with pytest.raises(errors.AlreadyExistsError):
        ReadOnly().register("digits")


def test_writing_through_fsspec():
    memory = fsspec.filesystem("memory")
    pytfc.FsspecFileSystem(memory).register("ram")
    ops.WriteFile("ram://written/deep/note", "words")
    assert memory.cat("written/deep/note") == ops.ReadFile("ram://written/deep/note").item() == b"words"
    for step in 1, 2:
        ops.SaveV2("ram://written/checkpoint", ["step"], [""], [step])
    assert pytfc.CheckpointReader("ram://written/checkpoint")["step"] == 2
    assert len(ops.MatchingFiles("ram://written/checkpoint*")) == 2


def test_models_in_memory(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(str(DIGITS), "/versions/7", recursive=True)
    memory.put(str(write_graph(tmp_path / "g.pb", x=("int32", []))), "/graph.pb")
    assert is_the_digits_model("memory://versions")
    assert pytfc.load("memory://graph.pb")(3) == {"x_out": 3}
    with pytest.raises(errors.InvalidArgumentError, match="local folder"):
        pytfc.load("memory://versions/7").save("memory://other")


@pytest.mark.parametrize(("form", "scheme"), [("zip", "zip"), ("gztar", "tar")])
def test_models_in_archives(tmp_path, form, scheme, capsys):
    archive = shutil.make_archive(tmp_path / "packed", form, DIGITS.parent, "model")
    assert is_the_digits_model(f"{scheme}://model::{archive}")
    assert is_the_digits_model(f"{scheme}://::{archive}")
    assert main(["show", f"{scheme}://::{archive}"]) == 0
    assert "serving_default_image:0" in capsys.readouterr().out


@pytest.mark.parametrize("inside", ["", "model"])
@pytest.mark.parametrize("scheme", ["zip", "tar"])
def test_archives_whose_names_start_with_a_dot(tmp_path, scheme, inside):
    path = tmp_path / f"packed.{scheme}"
    with (zipfile.ZipFile if scheme == "zip" else tarfile.TarFile)(path, "w") as archive:
        for file in DIGITS.rglob("*"):
            name = f"./{inside / file.relative_to(DIGITS)}"
            if scheme == "tar":
                archive.add(file, name, recursive=False)
            elif file.is_file():
                archive.writestr(name, file.read_bytes())
    for folder in "", inside, f"./{inside}":
        assert is_the_digits_model(f"{scheme}://{folder}::{path}")


class Store(MemoryFileSystem):
    """Remembers listings, as the clients of object stores do, and logs what is read."""

    protocol, reads = "store", defaultdict(list)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("store://"))

    def ls(self, path, detail=True, **options):
        if path not in self.dircache:
            self.dircache[path] = super().ls(path, True)
        return self.dircache[path] if detail else [entry["name"] for entry in self.dircache[path]]

    def _open(self, path, mode="rb", **options):
        class Logged(io.BytesIO):
            def read(self, size=-1):
                start, data = self.tell(), super().read(size)
                Store.reads[path].append(range(start, start + len(data)))
                return data

        return Logged(self.store[path].getvalue()) if mode == "rb" else super()._open(path, mode, **options)


@pytest.fixture
def store():
    fsspec.register_implementation("store", Store, clobber=True)
    Store.reads.clear()
    return fsspec.filesystem("store")


def assert_read_once_in_order(store):
    for path, reads in store.reads.items():
        reads = [read for read in reads if read]
        assert all(before.stop <= after.start for before, after in itertools.pairwise(reads)), path


def test_a_load_reads_each_byte_once(store):
    store.put(str(DIGITS), "/once", recursive=True)
    pytfc.load("store://once", threads=2)
    assert len(store.reads) == 3
    assert_read_once_in_order(store)


def test_a_checkpoint_is_read_in_the_order_of_its_file(store):
    pytfc.FsspecFileSystem(store).register("ordered")
    numbers = np.arange(1 << 19, dtype=np.int64)
    values = {"z": numbers, "text": np.array([b"a", b"bc"], object), "a": numbers + 1}
    ops.SaveV2("ordered:///order/c", list(values), [""] * 3, list(values.values()))
    names = sorted(values)
    with pytfc.Context(threads=2):
        found = ops.RestoreV2(
            "ordered:///order/c", names, [""] * 3, dtypes=[pytfc.int64, pytfc.string, pytfc.int64]
        )
        assert all(np.array_equal(value, values[name]) for name, value in zip(names, found, strict=True))
    assert_read_once_in_order(store)


def test_each_load_sees_new_versions(store):
    pytfc.FsspecFileSystem(store).register("registered")
    for scheme, version in itertools.product(["store", "registered"], "12"):
        fsspec.filesystem("memory").put(str(DIGITS), f"/{scheme}/{version}", recursive=True)
        assert pytfc.load(f"{scheme}:///{scheme}").path.name == version


def test_without_fsspec(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match="pip install fsspec"):
        pytfc.load("memory://model")
