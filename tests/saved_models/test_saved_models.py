"""Models and graphs that pass between stock TensorFlow and this library, whole and damaged."""

import os
import pickle
import random
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support import libraries, programs

EXPORTS = Path(__file__).with_name("exports.py")
NAMES = re.findall(r"@export\ndef (\w+)", EXPORTS.read_text())
NEEDS_TEXT = "text_vectorization", "ragged_text"
CORRUPTIONS = int(os.environ.get("PYTFC_CORRUPTIONS", "300"))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    programs.run(sys.executable, EXPORTS, folder)
    for vocabulary in folder.glob("*.txt"):
        vocabulary.unlink()  # Only the copies among the assets are left.
    return folder


@pytest.fixture
def copy_of(exported, tmp_path):
    return lambda name: shutil.copytree(exported / name, tmp_path / name)


def calls_of(exported, name):
    return pickle.loads((exported / f"{name}.pickle").read_bytes())


def assert_answers(folder, calls):
    with pytfc.load(folder) as model:
        for key, inputs, expected in calls:
            found = model.signatures[key](**inputs)
            assert found.keys() == expected.keys()
            for name, value in expected.items():
                if found[name].dtype.kind == "f":
                    np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-6, strict=True)
                else:
                    assert found[name].tolist() == np.asarray(value, found[name].dtype).tolist(), name


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[libraries.needs_module("text")] * (name in NEEDS_TEXT)) for name in NAMES],
)
def test_answers_equal_those_of_stock(exported, name):
    assert_answers(exported / name, calls_of(exported, name))


def test_text_model_as_an_editor_saves_it(exported, copy_of):
    path = copy_of("text_format") / "saved_model.pbtxt"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").replace(b"  ", b"\t"))
    assert_answers(path.parent, calls_of(exported, "text_format"))


def test_text_graph_with_a_mark_and_crlf(tmp_path):
    text = """# y = -x
    node { name: 'x' op: "Placeholder" attr { key: "dtype" value: { type: DT_FLOAT } } }
    node < name: "y", op: "N" "eg"; input: ["x"] attr { key: "T" value { type: 1 } } >"""
    (tmp_path / "graph.pbtxt").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert pytfc.load(tmp_path / "graph.pbtxt")(x=2.0) == {"y": -2}
    with pytest.raises(errors.InvalidArgumentError, match="line 3"):
        pytfc.Graph.from_graph_def(text.replace("input", "inlet"))


def test_missing_shard_is_named(copy_of):
    shard = copy_of("feature_columns") / "variables/variables.data-00001-of-00002"
    shard.unlink()
    with pytest.raises(errors.NotFoundError, match=shard.name):
        pytfc.load(shard.parents[1])


def test_bad_checksum_names_the_variable(copy_of):
    shard = copy_of("text_format") / "variables/variables.data-00000-of-00001"
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(errors.DataLossError, match=r"Checksum.*'weights'"):
        pytfc.load(shard.parents[1])


def test_missing_asset_is_named(copy_of):
    asset = copy_of("text_format") / "assets/text_format.txt"
    asset.unlink()
    with pytest.raises(errors.NotFoundError, match=asset.name):
        pytfc.load(asset.parents[1])


def test_cut_model_is_refused(copy_of):
    path = copy_of("tables_and_state") / "saved_model.pb"
    whole = path.read_bytes()
    for size in range(3, len(whole), len(whole) // 50):
        path.write_bytes(whole[:size])
        with pytest.raises(errors.DataLossError, match=r"saved_model\.pb"):
            pytfc.load(path.parent)


@pytest.mark.parametrize("name", ["tables_and_state", "feature_columns", "categorical_layers"])
def test_corrupt_model_gives_an_error_or_runs(exported, copy_of, name):
    path = copy_of(name) / "saved_model.pb"
    whole, rng, refusals = path.read_bytes(), random.Random(name), 0
    key, inputs, _ = calls_of(exported, name)[0]
    for _ in range(CORRUPTIONS):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            with pytfc.load(path.parent, signature=key, timeout=5) as model:
                model(**inputs)
        except errors.Error:
            refusals += 1
    assert 0 < refusals < CORRUPTIONS


@pytest.fixture(scope="module")
def fault_injector(tmp_path_factory):
    return programs.compiled(
        EXPORTS.with_name("allocation_faults.c"), tmp_path_factory.mktemp("faults"), "-fno-builtin"
    )


@libraries.unsanitized
@pytest.mark.parametrize(
    ("name", "stride"),
    [("text_format", 1), ("tables_and_state", 3), ("categorical_layers", 5), ("feature_columns", 11)],
)
def test_any_allocation_may_fail(fault_injector, exported, name, stride):
    report = programs.run(fault_injector, exported / name, calls_of(exported, name)[0][0], str(stride))
    assert int(report.split()[0]) > 500


def test_stock_reads_what_we_write(exported, copy_of, tmp_path):
    """A graph with functions and a loop, a model's state saved by its own saver, and an event file."""

    @pytfc.function
    def grow(x):
        return pytfc.while_loop(lambda y: ops.Sum(y, 0) < 100.0, lambda y: [y * 2.0], [x])[0]

    with pytfc.Graph() as graph:
        x = ops.Placeholder(dtype="float32", shape=[None], name="x")
        ops.Identity(grow(x + np.float32([1, 2])), name="y")
        ops.StringJoin([["a", "b" * 40], "é"], name="text")
        (tmp_path / "graph.pb").write_bytes(graph.to_graph_def())

    folder = copy_of("tables_and_state")
    key, inputs, _ = calls_of(exported, "tables_and_state")[0]
    with pytfc.load(folder, files=folder) as model:
        model.signatures[key](**inputs)
        (saver,) = [
            op for op in model.graph.operations if "_save_" in str(op.type.endswith("Call") and op.attr("f"))
        ]
        model.session.run(saver.outputs[0], {"saver_filename:0": str(folder / "variables/variables")})

    writer = ops.SummaryWriter(shared_name="for_stock")
    ops.CreateSummaryFileWriter(writer, str(tmp_path / "logs"), 10, 1000, ".v2")
    ops.WriteScalarSummary(writer, 7, "loss", 0.25)
    ops.CloseSummaryWriter(writer)

    source = """
        import pathlib, pickle, sys
        import tensorflow.compat.v1 as tf
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        folder = pathlib.Path(sys.argv[1])
        with tf.Session(graph=tf.Graph()) as session:
            tf.import_graph_def(tf.GraphDef.FromString((folder / "graph.pb").read_bytes()), name="")
            y, text = session.run(["y:0", "text:0"], {"x:0": [1, 1]})
            assert (y.tolist(), text.tolist()) == ([64, 96], ["aé".encode(), ("b" * 40 + "é").encode()])

        key, inputs, second = pickle.loads(pathlib.Path(sys.argv[2]).read_bytes())[1]
        model = tf.saved_model.load_v2(str(folder / "tables_and_state"))
        found = model.signatures[key](words=tf.constant(inputs["words"]))
        assert all((found[name].numpy() == second[name]).all() for name in second), (found, second)

        (event,) = EventAccumulator(str(folder / "logs")).Reload().Scalars("loss")
        assert (event.step, event.value) == (7, 0.25)
    """
    programs.python(source, tmp_path, exported / "tables_and_state.pickle")
