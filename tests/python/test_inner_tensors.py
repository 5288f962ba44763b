"""Fetching and feeding the tensors inside functions, loops and branches."""

from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from pytfc.cli import main
from python.graphs import write_graph
from support.programs import DIGITS

BASE = DIGITS.with_name("base")
IMAGES = np.random.default_rng(0).uniform(0, 255, (5, 16, 16, 1)).astype(np.float32)


def test_an_embedding_is_what_the_head_takes():
    whole, front = pytfc.load(BASE), pytfc.load(BASE, outputs=["sequential/embedding/Relu", "scores"])
    assert str(front.signature) == (
        "serving_default(image: float32[?, 16, 16, 1]) -> "
        "(sequential/embedding/Relu: float32[?, 32], scores: float32[?, 10])"
    )
    embedding, scores = front(image=IMAGES).values()
    kernel, bias = (whole.variables[f"sequential/head/{name}"].numpy() for name in ("kernel", "bias"))
    np.testing.assert_allclose(scores, whole(IMAGES)["scores"], atol=1e-5)
    np.testing.assert_allclose(ops.Softmax(embedding @ kernel + bias), scores, atol=1e-5)
    back = pytfc.load(BASE, inputs={"embedding": "embedding/Relu"})
    assert list(back.signature.inputs) == ["embedding"]
    for given in embedding, pytfc.tensor(embedding):
        np.testing.assert_allclose(back(given)["scores"], scores, atol=1e-5)


def test_a_cut_keeps_the_side_effects_of_training():
    whole, front = (pytfc.load(BASE, signature="train", outputs=names) for names in (None, "embedding/Relu"))
    results = []
    for given in IMAGES, pytfc.tensor(IMAGES), IMAGES:
        whole(given)
        results.append(np.asarray(front(given)["embedding/Relu"]))
        for name, variable in whole.variables.items():
            np.testing.assert_allclose(front.variables[name], variable, rtol=1e-5, atol=1e-6)
    assert not np.allclose(results[0], results[1]), "dropout draws a new mask for each call"
    back = pytfc.load(BASE, signature="train", inputs="embedding/Relu")
    assert back(results[0])["scores"].shape == (5, 10)


def test_gradients_through_a_cut_are_those_of_the_whole():
    whole, front = pytfc.load(BASE), pytfc.load(BASE, outputs="head/BiasAdd")
    with pytfc.GradientTape(persistent=True) as tape:
        scores = whole(IMAGES)["scores"], ops.Softmax(front(IMAGES)["head/BiasAdd"])
        losses = [ops.Log(value[:, 3]) for value in scores]
    expected, found = (
        tape.gradient(*pair)
        for pair in zip(losses, (whole.trainable_variables, front.trainable_variables), strict=True)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.fixture
def nested(tmp_path):
    """Doubles x in each of n steps, and adds 1 after the even ones. Then calls one function twice."""
    double = pytfc.function(lambda x: ops.Mul(x, 2.0, name="doubled"))
    shift = pytfc.function(lambda x: ops.Sub(x, 100.0, name="shifted"))

    def step(i, x):
        x = double(x)
        return i + 1, pytfc.cond(i % 2 == 0, lambda: ops.AddV2(x, 1.0, name="raised"), lambda: x)

    @pytfc.function
    def compute(x, n):
        _, x = pytfc.while_loop(lambda i, x: ops.Less(i, n, name="goes_on"), step, [0, x])
        return {"y": shift(shift(x))}

    return write_graph(tmp_path / "nested.pb", compute, x=("float32", [None]), n=("int32", []))


def test_a_tensor_in_a_loop_or_a_branch_has_a_row_for_each_execution(nested):
    model = pytfc.load(nested, outputs=["doubled", "raised", "y_out"])
    assert {key: value.tolist() for key, value in model(x=[1, 0], n=3).items()} == {
        "doubled": [[2, 0], [6, 2], [12, 4]],
        "raised": [[3, 1], [13, 5]],
        "y_out": [-187, -195],
    }
    assert [len(value) for value in model(x=[1, 0], n=0).values()] == [0, 0, 2]


def test_a_tensor_in_a_loop_or_a_branch_is_fed_for_every_execution(nested):
    model = pytfc.load(nested, inputs=["raised"], outputs=["doubled"])
    assert model(raised=[10], x=[1], n=4)["doubled"].tolist() == [[2], [20], [40], [20]]


def test_the_condition_of_a_loop_is_tested_once_more_than_its_body_runs(nested):
    model = pytfc.load(nested, outputs=["goes_on", "doubled"])
    assert [value.tolist() for value in model(x=[1], n=2).values()] == [[True, True, False], [[2], [6]]]
    assert model(x=[1], n=0)["goes_on"].tolist() == [False]
    assert pytfc.load(nested, inputs="goes_on", outputs="y_out")(goes_on=False, x=[1], n=5)["y_out"] == -199


def test_a_wrong_name_gets_the_nearest_ones(nested):
    with pytest.raises(errors.NotFoundError, match="nearest: sequential/embedding/Relu, "):
        pytfc.load(BASE, outputs="embeding/relu")
    with pytest.raises(errors.NotFoundError, match="nearest: y_out"):
        pytfc.load(nested, outputs="y_out:1")
    with pytest.raises(errors.InvalidArgumentError, match="2 tensors") as caught:
        pytfc.load(nested, outputs="shifted")
    choices = str(caught.value).partition("such as ")[2].split(", ")
    assert [value.item() for value in pytfc.load(nested, outputs=choices)(x=[1], n=0).values()] == [-99, -199]


def test_bench_prints_names_that_tell_its_steps_apart(command):
    layer = pytfc.function(lambda x: ops.Cumsum(x, 0, name="layer/inner/sum"))
    model = write_graph(Path("twice.pb"), lambda x: {"y": layer(layer(x))}, x=("float32", [3]))
    names = [
        line.split()[-1] for line in command("bench", model, "--seconds", 0).splitlines() if "Cumsum" in line
    ]
    results = pytfc.load(model, outputs=names)([1, 1, 1])
    assert sorted(value.tolist() for value in results.values()) == [[1, 2, 3], [1, 3, 6]]


def test_every_tensor_that_show_lists_can_be_fetched(nested, capsys):
    for path, inputs in (nested, {"x": [1], "n": 3}), (BASE, {"image": IMAGES}):
        assert main(["show", str(path), "--tensors"]) == 0
        names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
        assert len(pytfc.load(path, outputs=names)(inputs)) == len(names) > 20
