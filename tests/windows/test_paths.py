"""Paths as Windows has them, in saves, patterns and confinement."""

import concurrent.futures
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support import libraries
from support.programs import DIGITS

IMAGE = np.linspace(0, 255, 256, dtype=np.float32).reshape(1, 16, 16, 1)


def read(path):
    return ops.ReadFile(str(path)).item()


def test_each_spelling_names_the_file(tmp_path, spell):
    path = tmp_path / "new" / "\N{GREEK SMALL LETTER ALPHA} \N{SNOWMAN}\N{GRINNING FACE}.txt"
    for contents in b"a\r\nb\n\x1a", b"second":
        ops.WriteFile(spell(path), contents)
        assert read(spell(path)) == path.read_bytes() == contents
    assert len(list(path.parent.iterdir())) == 1


NAMES = {"unicode": "mod\xe8le \u6a21\u578b", "long": "/".join(["long" * 20] * 5)}


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_a_checkpoint_is_replaced_there(tmp_path, name):
    prefix = str(tmp_path / name / "checkpoint")
    for value in 1.0, 2.0:
        ops.SaveV2(prefix, ["x"], [""], [value])
        assert ops.RestoreV2(prefix, ["x"], [""], dtypes=[pytfc.float32])[0].item() == value


@pytest.mark.skipif(
    not libraries.our_library().with_name("pytfc_text.dll").exists(),
    reason="its saver has a regular expression",
)
@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_a_model_is_saved_and_loaded_there(tmp_path, name):
    model, place = pytfc.load(DIGITS), tmp_path / name
    expected = model(IMAGE)["scores"]
    for _ in range(2):
        model.save(place)
        model = pytfc.load(place)
        np.testing.assert_array_equal(model(IMAGE)["scores"], expected)


@pytest.mark.parametrize(
    "pattern, names",
    [
        ("*\\*.txt", ["a/x1.txt", "a/x2.txt", "b/\xe9.txt"]),
        ("a/x[!1].*", ["a/x2.txt"]),
        ("[a-b]\\?.txt", ["b/\xe9.txt"]),
        ("a\\*x*t", ["a/x1.txt", "a/x2.txt"]),
        ("a\\[x", ["a/[x"]),
        ("c\\*", []),
    ],
)
def test_patterns(tmp_path, pattern, names):
    for name in "a/x1.txt", "a/x2.txt", "a/[x", "b/\xe9.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = ops.MatchingFiles(f"{tmp_path}\\{pattern}").numpy()
    assert [Path(path.decode()) for path in found] == [tmp_path / name for name in names]


def test_errors(tmp_path):
    with pytest.raises(errors.NotFoundError, match="No such file"):
        read(tmp_path / "absent" / "file")
    with pytest.raises(errors.FailedPreconditionError, match="Is a directory"):
        read(tmp_path)
    with pytest.raises(errors.InvalidArgumentError, match="not UTF-8"):
        ops.ReadFile(b"\xff")


def test_writers_take_turns(tmp_path):
    path = tmp_path / "shared"
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda byte: ops.WriteFile(str(path), bytes([byte]) * 200_000), range(1, 13)))
    assert len(set(path.read_bytes())) == 1 and path.stat().st_size == 200_000
    assert list(tmp_path.iterdir()) == [path]
