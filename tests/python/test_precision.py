"""The precision switch in each of its forms, and what a model in int8 refuses."""

import json

import numpy as np
import pytest

import pytfc
from generators.layers import CHANNELS, LAYERS, SHAPES, random_weight
from generators.saved_layers import write_model
from pytfc import errors, ops

RNG = np.random.default_rng(0)
WEIGHTS = {kind: random_weight(RNG, kind) for kind in SHAPES}
X = RNG.standard_normal((1, 2, 3, CHANNELS), np.float32)
EXPECTED = LAYERS["table_pair"].forward(X, WEIGHTS["table"])


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path / "model", WEIGHTS)
    return tmp_path / "model"


def precision_of(result, expected=EXPECTED):
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    assert error < 0.02
    return "int8" if error > 1e-4 else "float32"


@pytest.mark.parametrize(
    ("given", "environment", "expected"),
    [
        (None, None, "float32"),
        (None, "", "float32"),
        ("int8", None, "int8"),
        (None, "int8", "int8"),
        ("float32", "int8", "float32"),
    ],
)
def test_each_form_of_the_switch(given, environment, expected, folder, command, monkeypatch):
    table = pytfc.Variable(WEIGHTS["table"])
    if environment is not None:
        monkeypatch.setenv("TFC_PRECISION", environment)
    with pytfc.load(folder, signature="table_pair", precision=given) as model:
        assert model.session.precision == precision_of(model(X)["y"]) == expected
        assert precision_of(model(pytfc.tensor(X))["y"].numpy()) == expected
    with pytfc.Graph() as graph, pytfc.Session(graph, precision=given) as session:
        x = ops.Placeholder(dtype=pytfc.float32)
        y = LAYERS["table_pair"].ours(x, ops.Identity(WEIGHTS["table"]))
        assert precision_of(session.run(y, {x: X})) == expected
        assert (" int8" in session.plan(y, {x: X})) == (expected == "int8")
    with pytfc.Context(precision=given):
        assert (
            precision_of(pytfc.function(lambda x: LAYERS["table_pair"].ours(x, table))(X).numpy()) == expected
        )
    np.save("x.npy", X)
    command(
        "run", folder, "x.npy", "-s", "table_pair", "-o", "y.npy", *(["--precision", given] if given else [])
    )
    assert precision_of(np.load("y.npy")) == expected


def test_an_unknown_precision_is_refused_by_name(folder, monkeypatch):
    makers = (
        lambda **how: pytfc.load(folder, **how),
        pytfc.Context,
        lambda **how: pytfc.Session(pytfc.Graph(), **how),
    )
    for make in makers:
        with pytest.raises(errors.InvalidArgumentError, match="no precision 'int4'"):
            make(precision="int4")
    monkeypatch.setenv("TFC_PRECISION", "INT8 ")
    for make in makers:
        with pytest.raises(errors.InvalidArgumentError, match="TFC_PRECISION: There is no precision 'INT8 '"):
            make()


def test_a_recurrent_cell():
    recurrent, inputs = (RNG.standard_normal(shape, np.float32) / 16 for shape in [(160, 160), (20, 3, 160)])
    expected = inputs[0]
    for step in inputs:
        expected = np.tanh(expected @ recurrent + step)
    variable = pytfc.Variable(recurrent)

    @pytfc.function
    def cell(inputs):
        return pytfc.while_loop(
            lambda i, _: i < 20, lambda i, h: (i + 1, ops.Tanh(h @ variable + inputs[i])), [0, inputs[0]]
        )[1]

    with pytfc.Context(precision="int8"):
        assert precision_of(cell(inputs).numpy(), expected) == "int8"


def test_a_model_in_int8_is_neither_trained_nor_saved(folder, tmp_path):
    def differentiate():
        with pytfc.GradientTape():
            model(X)

    with pytfc.load(folder, signature="table_pair", precision="int8") as model:
        for action in (
            lambda: model.save(tmp_path / "copy"),
            lambda: pytfc.Checkpoint(model=model),
            lambda: model.trainable_variables,
            lambda: pytfc.function(lambda x: model(x))(X),
            differentiate,
        ):
            with pytest.raises(errors.FailedPreconditionError, match="int8"):
                action()
        assert not (tmp_path / "copy").exists()
        assert precision_of(model(X)["y"]) == "int8"
        np.testing.assert_array_equal(model.variables["table"].numpy(), WEIGHTS["table"])


def test_ops_that_train_or_save_are_refused(tmp_path):
    def actions(variable):
        yield lambda: ops.ResourceApplyGradientDescent(variable, 0.5, [1.0])
        yield lambda: ops.SaveV2(str(tmp_path / "saved"), ["v"], [""], [variable])

    with pytfc.Context(precision="int8"):
        variable = pytfc.Variable([3.0])
        for action in *actions(variable), lambda: pytfc.GradientTape().__enter__():
            with pytest.raises(errors.FailedPreconditionError, match="int8 is for inference"):
                action()
        assert variable.numpy() == [3]
    with pytfc.Graph() as graph, pytfc.Session(graph, precision="int8") as session:
        variable = pytfc.Variable([3.0])
        session.run(variable.initializer)
        for action in actions(variable):
            with pytest.raises(errors.FailedPreconditionError, match="int8 is for inference"):
                session.run(action())
    assert not list(tmp_path.iterdir())


def spoil(folder):
    with next(folder.glob("variables/*.data-*")).open("r+b") as file:
        size = file.seek(0, 2)
        for offset in range(size // 8, size, size // 8):
            file.seek(offset)
            file.write(b"spoilt")


def test_a_corrupt_checkpoint_is_refused_at_load(folder):
    with next(folder.glob("variables/*.data-*")).open("r+b") as file:
        file.seek(file.read().index(WEIGHTS["table"][-1].tobytes()))
        file.write(b"spoilt")
    with pytest.raises(errors.DataLossError, match="Checksum"):
        pytfc.load(folder, precision="int8")


def test_overwriting_the_checkpoint_gives_no_wrong_answer(folder):
    with pytfc.load(folder, precision="int8") as model:
        before = model.signatures["table_pair"](X)["y"]
        spoil(folder)
        np.testing.assert_array_equal(model.signatures["table_pair"](X[:, :1])["y"], before[:, :1])
        for key in "convolution", "gather":
            with pytest.raises(errors.DataLossError, match="overwritten since it was loaded"):
                model.signatures[key](X)


def test_compare_ranks_the_layer_that_rounds_worst(command, tmp_path):
    kernels = {
        name: RNG.standard_normal((128, 128), np.float32) / 11 for name in ("first", "second", "third")
    }
    # Large weights for an input that is always zero coarsen the others of their block.
    kernels["first"][:, 0], kernels["second"][0] = 0, 20
    with pytfc.Graph() as graph:
        x = ops.Placeholder(dtype=pytfc.float32, shape=[None, 128], name="x")
        for name, kernel in kernels.items():
            x = ops.MatMul(x, kernel, name=name)
        (tmp_path / "graph.pb").write_bytes(graph.to_graph_def())
    words = "compare", "graph.pb", "--precision", "int8", "--seconds", 0
    report = json.loads(command(*words, "--json", code=1))
    assert report["names"] == {"ours": "int8", "reference": "float32"}
    worst, *others = report["layers"]
    assert (worst["name"], {layer["name"] for layer in others}) == ("second", {"first", "third"})
    assert all(1e-3 < layer["error"] < worst["error"] / 10 for layer in others)
    text = command(*words, "--tolerance", 2)
    assert text.index("second") < text.rindex("third") < text.index("All outputs agree.")
