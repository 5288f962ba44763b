"""`pytfc.load`: calling a model, the paths that people give, and damaged files."""

import gzip
import random
import shutil
import zipfile

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from python.graphs import write_graph
from python.memory import aligned
from support.programs import DIGITS, python

IMAGE = np.zeros((1, 16, 16, 1), np.float32)
IMAGE[0, 2:14, 7:9] = 255
TEXT_GRAPH = """# A comment.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_INT32 } } }
"""


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "modèle one")


def test_a_signature_describes_itself():
    with pytfc.load(DIGITS) as model:
        assert (list(model.signatures), model.tags) == (["serving_default"], ("serve",))
        assert dict(model.signature.inputs) == {
            "image": pytfc.TensorSpec([None, 16, 16, 1], "float32", "serving_default_image:0")
        }
        assert "(image: float32[?, 16, 16, 1]) -> (scores: float32[?, 10])" in repr(model)


def test_the_ways_to_give_an_input():
    with pytfc.load(str(DIGITS), tags="serve", signature="serving_default") as model:
        values = IMAGE, IMAGE.tolist(), IMAGE.astype(np.float64), IMAGE.astype(np.uint8), pytfc.tensor(IMAGE)
        results = [model(image=value) for value in values] + [model(IMAGE), model({"image": IMAGE})]
        assert model(IMAGE[:0])["scores"].shape == (0, 10)
    assert [np.argmax(result["scores"]) for result in results] == [1] * 7


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ({"picture": IMAGE}, "no input 'picture'"),
        ({}, "No value was given for 'image'"),
        ({"image": IMAGE[0]}, r"is float32\[16, 16, 1\] \(for a batch of one"),
        ({"image": IMAGE[:, 1:]}, r"is float32\[1, 15, 16, 1\]\."),
        ({"image": "cat.png"}, "string values to float32"),
        ({"image": [[1], []]}, "equal lengths"),
    ],
)
def test_a_wrong_input_shows_the_signature(inputs, text):
    with pytest.raises(
        errors.InvalidArgumentError, match=rf"{text}.*serving_default\(image: float32\[\?, 16"
    ):
        pytfc.load(DIGITS)(**inputs)


@pytest.mark.parametrize(
    ("option", "text"), [({"signature": "other"}, "serving_default"), ({"tags": ["train"]}, "serve")]
)
def test_a_wrong_choice_shows_the_right_ones(option, text):
    with pytest.raises(errors.NotFoundError, match=text):
        pytfc.load(DIGITS, **option)


def test_no_result_shares_the_memory_of_an_input(tmp_path):
    path = write_graph(tmp_path / "same.pb", x=("float32", [None]))
    array = aligned([1, 2], np.float32)
    for model in pytfc.load(path), pytfc.load(path, inputs=["x"], outputs={"x_out": "x:0"}):
        array[0] = 1
        result = model(array)["x_out"]
        array[0] = 5
        assert result.tolist() == [1, 2]


def test_an_aligned_input_is_not_copied(tmp_path):
    script = """
        import mmap, sys, numpy, pytfc
        pytfc.load(sys.argv[1])(numpy.frombuffer(mmap.mmap(-1, 2**30), "float32"))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    path = write_graph(tmp_path / "size.pb", lambda x: {"y": x[0]}, x=("float32", [None]))
    assert int(python(script, path)) < 2**19  # In kB: half of the input.


def test_choosing_the_tensors_of_a_frozen_graph(tmp_path):
    def compute(x):
        return {"y": ops.Neg(x, name="middle") * ops.PlaceholderWithDefault(10, [], name="gain")}

    path = write_graph(tmp_path / "graph.pb", compute, x=("int32", None))
    assert (pytfc.load(path)(1), pytfc.load(path)(x=1, gain=3)) == ({"y_out": -10}, {"y_out": -3})
    assert pytfc.load(path, outputs="middle")(x=1) == {"middle": -1}
    assert pytfc.load(path, inputs={"a": "middle:0"}, outputs=["y_out:0"])(a=2) == {"y_out": 20}
    with pytest.raises(errors.Error, match="absent"):
        pytfc.load(path, outputs=["absent"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["graph.pbtxt", "graph.pb"])
def test_text_graphs_as_people_save_them(tmp_path, name, encoding):
    (tmp_path / name).write_text(TEXT_GRAPH, encoding, newline="\r\n")
    assert pytfc.load(tmp_path / name)(x=[1])["y"].tolist() == [-1]


def test_the_paths_that_people_give(copy, tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    for path in (
        copy / "saved_model.pb",
        copy / "variables",
        f"{copy}/",
        f"~/{copy.name}",
        tmp_path,
        f"file://{copy}",
    ):
        assert pytfc.load(path).path == copy
    monkeypatch.chdir(copy)
    assert pytfc.load("saved_model.pb")(IMAGE)["scores"].argmax() == 1


def test_the_newest_whole_version_is_taken(tmp_path):
    for version in "9", "10", "temp-12":
        shutil.copytree(DIGITS, tmp_path / version)
    (tmp_path / "11").mkdir()
    assert pytfc.load(tmp_path).path == tmp_path / "10"


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
OTHER_FILES = {
    "model.keras": (b"PK\3\4", "Keras model.*export"),
    "model.h5": (b"\x89HDF\r\n\x1a\n", "HDF5.*export"),
    "model.tflite": (b"\x1c\0\0\0TFL3", "Lite.*LiteRT"),
    "lite.pb": (b"\x1c\0\0\0TFL3", "Lite"),
    "MODEL.ONNX": (b"\x08\x09", "ONNX Runtime"),
    "pointer.pb": (LFS, "git lfs pull"),
    "pointer.h5": (LFS, "git lfs pull"),
    "model.tar.gz": (gzip.compress(b""), "Unpack"),
    "page.pb": (b"\n<!DOCTYPE html>", "web page"),
    "model.ckpt.index": (b"\0", "CheckpointReader"),
    "renamed.pb": ((DIGITS / "saved_model.pb").read_bytes(), "Name it saved_model.pb"),
    "empty.pb": (b"", "empty"),
    "notes.txt": (b"Some words", "frozen graph"),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_other_files_are_named_for_what_they_are(tmp_path, name):
    contents, text = OTHER_FILES[name]
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(errors.InvalidArgumentError, match=f"{name}.*{text}"):
        pytfc.load(tmp_path / name)


def test_places_without_one_model(tmp_path):
    for path, text in [(tmp_path, "no saved_model.pb"), (tmp_path / "absent", "absent"), ("", "no file")]:
        with pytest.raises(errors.NotFoundError, match=text):
            pytfc.load(path)
    with zipfile.ZipFile(tmp_path / "download", "w") as archive:
        archive.writestr("metadata.json", "{}")
    for name in "a", "b":
        shutil.copytree(DIGITS, tmp_path / name)
    for path, text in [
        (tmp_path, "Give one: a, b"),
        (tmp_path / "download", "Keras"),
        ("https://example.invalid/m", "Download"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=text):
            pytfc.load(path)


DATA = "variables/variables.data-00000-of-00001"


@pytest.mark.parametrize("part", ["saved_model.pb", "variables/variables.index", DATA])
@pytest.mark.parametrize("damage", ["absent", "empty", "cut", "pointer"])
def test_a_damaged_model_is_refused(copy, part, damage):
    whole = (copy / part).read_bytes()
    (copy / part).write_bytes({"cut": whole[: len(whole) // 4], "pointer": LFS}.get(damage, b""))
    if damage == "absent":
        (copy / part).unlink()
    with pytest.raises(errors.Error, match="lfs pull" if damage == "pointer" else copy.name):
        pytfc.load(copy)


def test_a_changed_weight_fails_its_checksum(copy):
    data = bytearray((copy / DATA).read_bytes())
    data[100] ^= 1
    (copy / DATA).write_bytes(data)
    with pytest.raises(errors.DataLossError, match=r"(?i)checksum"):
        pytfc.load(copy)


def test_a_corrupt_graph_gives_results_or_an_error(copy):
    whole, chance, refused = (copy / "saved_model.pb").read_bytes(), random.Random(0), 0
    for _ in range(300):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        (copy / "saved_model.pb").write_bytes(data)
        try:
            assert all(isinstance(value, np.ndarray) for value in pytfc.load(copy)(IMAGE).values())
        except errors.Error:
            refused += 1
    assert 10 < refused < 300
