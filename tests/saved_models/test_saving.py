"""Saving loses nothing: not the old model, checkpoint or file, and none of the user's files."""

import io
import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from saved_models.models import files_in, identify, write_model
from support import libraries
from support.harness import Op, on_stock
from support.signatures import i32


@pytest.fixture
def model(tmp_path):
    with pytfc.load(write_model(tmp_path / "source", 2, 2)) as model:
        yield model


@libraries.unsanitized
@pytest.mark.parametrize("fault", ["kill", "kill on a plain disk", "failure"])
def test_an_interruption_at_any_step_leaves_the_old_or_the_new(fault, tmp_path):
    shim, source = tmp_path / "faults.so", Path(__file__).with_name("file_faults.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    path = os.pathsep.join(map(str, [libraries.ROOT, libraries.ROOT / "tests"]))
    environment = {**os.environ, "LD_PRELOAD": str(shim), "PYTHONPATH": path}
    subprocess.run(
        [sys.executable, "-m", "saved_models.interruptions", tmp_path, fault], env=environment, check=True
    )
    states = [*tmp_path.glob("save-*"), *tmp_path.glob("merge-*")]
    found = [on_stock(Op("RestoreV2", str(state / "c"), ["w"], [""], dtypes=[i32]))[0] for state in states]
    assert set(map(int, found)) == {1, 2}


def test_the_folder_and_the_users_files_stay_as_they_are(model, tmp_path, monkeypatch):
    folder = write_model(tmp_path / "out", 1, 1)
    mine = [folder / name for name in ("train.log", "assets/labels.txt", "variables/notes")]
    for path in mine:
        path.touch(0o600)
    (folder / "latest").symlink_to("train.log")
    os.link(mine[0], folder / "twin")
    folder.chmod(0o700)
    own = [path for path in folder.rglob("*") if path.name.startswith(("saved_model", "variables.", "words"))]
    for path in own:
        path.chmod(0o640)

    def facts():
        return [path.lstat()[:4] for path in (*mine, folder / "latest", folder, folder / "assets")]

    before, names = facts(), files_in(folder)
    monkeypatch.chdir(folder)
    for _ in range(2):
        model.save(".")
    assert (facts(), files_in(folder), identify(folder)) == (before, names, (2, 2))
    assert {path.stat().st_mode & 0o777 for path in own} == {0o640}


def test_a_save_writes_through_no_link_into_a_cache(model, tmp_path):
    cache = write_model(tmp_path / "cache", 1, 1)
    snapshot = shutil.copytree(cache, tmp_path / "snapshot", copy_function=os.symlink)
    assert identify(snapshot) == (1, 1)
    model.save(snapshot)
    assert (identify(cache), identify(snapshot)) == ((1, 1), (2, 2))


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("22")], ids=["gone", "changed"])
def test_an_asset_that_is_not_as_it_was_loaded_fails_the_save(model, tmp_path, change):
    folder = write_model(tmp_path / "out", 1, 1)
    names = files_in(folder)
    change(model.path / "assets/words.txt")
    for target in folder, tmp_path / "new", model.path:
        with pytest.raises(errors.FailedPreconditionError, match=r"words\.txt has (gone|changed)"):
            model.save(target)
    assert (identify(folder), files_in(folder), (tmp_path / "new").exists()) == ((1, 1), names, False)


def test_extra_assets_are_copied_but_never_replaced(model, tmp_path):
    for folder in model.path, write_model(tmp_path / "out", 1, 1):
        (folder / "assets.extra").mkdir()
        (folder / "assets.extra/warmup").write_text(folder.name)
    for name, expected in ("out", "out"), ("new", "source"):
        model.save(tmp_path / name)
        assert (tmp_path / name / "assets.extra/warmup").read_text() == expected


def test_two_models_saved_at_once_leave_one_of_them(model, tmp_path):
    other = pytfc.load(write_model(tmp_path / "other", 1, 1))
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            list(pool.map(lambda each: each.save(tmp_path / "out"), [model, other]))
            assert identify(tmp_path / "out") in ((1, 1), (2, 2))


class Killed(Exception):
    pass


class WithoutRename(pytfc.FileSystem):
    """Files in a dict. Once `changes_left` is spent, nothing more changes, as if the process had died."""

    def __init__(self):
        self.files, self.changes_left = {}, np.inf

    def spend(self):
        self.changes_left -= 1
        if self.changes_left < 0:
            raise Killed

    def find(self, path):
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path]

    def open(self, path, mode):
        if mode == "rb":
            return io.BytesIO(self.find(path))
        self.spend()
        self.files[path], system = b"", self

        class Writer(io.RawIOBase):
            def write(self, data):
                system.spend()
                system.files[path] += bytes(data[:64])
                return len(data[:64])

        return Writer()

    def stat(self, path):
        return (
            pytfc.FileInfo(is_directory=True) if path.endswith("/d") else pytfc.FileInfo(len(self.find(path)))
        )

    def listdir(self, path):
        return [name.rpartition("/")[2] for name in self.files]

    def remove(self, path):
        self.find(path)
        self.spend()
        del self.files[path]


@pytest.fixture(scope="module")
def without_rename():
    system = WithoutRename()
    system.register("norename")
    return system


def test_without_rename_a_checkpoint_survives_two_interrupted_saves(without_rename):
    def save(value, changes=np.inf):
        without_rename.changes_left = changes
        with suppress(Killed):
            ops.SaveV2("norename://x/d/c", ["w"], [""], [value])
        is_finished, without_rename.changes_left = without_rename.changes_left >= 0, np.inf
        return is_finished, pytfc.CheckpointReader("norename://x/d/c")["w"].item()

    for first in itertools.count():
        without_rename.files.clear()
        save(1)
        is_finished, before = save(2, first)
        assert before in (1, 2)
        left = dict(without_rename.files)
        for second in range(0, 24, 2):
            without_rename.files = dict(left)
            assert save(3, second)[1] in (before, 3)
        assert (save(4), len(without_rename.files)) == ((True, 4), 2)
        if is_finished:
            break
    assert first > 10


def test_without_rename_a_written_file_always_has_a_whole_copy(without_rename):
    for changes in range(10):
        without_rename.files, without_rename.changes_left = {"norename://x/d/f": b"old"}, changes
        with suppress(Killed):
            ops.WriteFile("norename://x/d/f", b"new" * 30)
        assert {b"old", b"new" * 30} & set(without_rename.files.values())
    assert without_rename.files == {"norename://x/d/f": b"new" * 30}


@pytest.mark.parametrize("is_local", [True, False], ids=["local", "plugin"])
def test_two_savers_leave_one_of_their_checkpoints(is_local, without_rename, tmp_path):
    prefix = str(tmp_path / "c") if is_local else "norename://x/d/c"
    without_rename.changes_left = np.inf
    with ThreadPoolExecutor(2) as pool:
        for _ in range(100):
            list(pool.map(lambda n: ops.SaveV2(prefix, ["w"], [""], [np.full(64, n)]), [1, 2]))
            assert set(pytfc.CheckpointReader(prefix)["w"]) in ({1}, {2})


def test_writing_a_file_keeps_its_links_and_permissions(tmp_path):
    file, link, twin = tmp_path / "file", tmp_path / "link", tmp_path / "twin"
    file.touch(0o600)
    link.symlink_to("file")
    ops.WriteFile(str(link), "first")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "first", 0o600)
    os.link(file, twin)
    ops.WriteFile(str(file), "second")
    ops.WriteFile(str(tmp_path / ("n" * 255)), "a name with no room for a suffix")
    assert (twin.read_text(), len(files_in(tmp_path))) == ("second", 4)
