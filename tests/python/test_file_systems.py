"""File systems in Python, and models behind fsspec."""

import io
import shutil
import sys
import traceback

import fsspec
import numpy as np
import pytest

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


def test_without_fsspec(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match="pip install fsspec"):
        pytfc.load("memory://model")
