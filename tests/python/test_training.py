"""Optimizers, and training and saving a loaded model. test_stock_models.py holds these against stock."""

import shutil

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops, optimizers
from python.graphs import write_graph
from python.memory import allocated_bytes
from support.programs import DIGITS

IMAGE = np.random.default_rng(0).uniform(0, 255, (1, 16, 16, 1)).astype(np.float32)


def test_a_traced_step_keeps_state_for_each_variable_and_follows_the_rate():
    optimizer, a, b = optimizers.SGD(1.0, momentum=0.5), pytfc.Variable(0.0), pytfc.Variable(0.0)
    step = pytfc.function(lambda variable: optimizer.apply_gradients([(1.0, variable)]))
    for variable in a, a, b:
        step(variable)
    optimizer.learning_rate = 10
    step(b)
    assert (a.item(), b.item(), optimizer.iterations.item()) == (-2.5, -11.5, 4)


def test_a_mistake_changes_nothing():
    optimizer, a, b = optimizers.Adam(), pytfc.Variable(1.0), pytfc.Variable([1.0], name="b")
    with pytest.raises(errors.InvalidArgumentError, match=r"for b is float32\[\]"):
        optimizer.apply_gradients([(1.0, a), (1.0, b)])
    with pytest.raises(errors.InvalidArgumentError, match="no gradient"):
        optimizer.apply_gradients([(None, a)])
    assert (a.item(), optimizer.iterations.item()) == (1, 0)
    with pytest.warns(UserWarning, match="'b'"):
        optimizer.apply_gradients([(1.0, a), (None, b)])
    with pytest.raises(ValueError, match="beta_1"):
        optimizers.Adam(beta_1=1)


def test_a_model_follows_its_variables_and_they_outlive_it():
    with pytfc.load(DIGITS) as model:
        assert list(model.variables)[:2] == ["sequential/conv2d/kernel", "sequential/conv2d/bias"]
        bias = model.variables["sequential/dense/bias"]
        for digit in 3, 8, 5:
            model(IMAGE)
            bias.assign(1000 * np.eye(10)[digit])
            assert model(IMAGE)["scores"].argmax() == np.argmax(model(pytfc.tensor(IMAGE))["scores"]) == digit
    assert bias.numpy()[5] == 1000
    with pytest.raises(errors.ClosedError):
        model.variables  # noqa: B018


def test_a_call_and_a_save_follow_asynchronous_assignments(tmp_path):
    def assign_behind_other_work(digit):
        delay = ops.Sum(ops.MatMul(square, square), [0, 1])
        model.variables["sequential/dense/bias"].assign(delay + 1000 * np.eye(10, dtype=np.float32)[digit])

    square = np.zeros((1000, 1000), np.float32)
    with pytfc.load(DIGITS) as model, pytfc.Context(asynchronous=True):
        for digit in 3, 8:
            assign_behind_other_work(digit)
            assert model(IMAGE)["scores"].argmax() == digit
        assign_behind_other_work(5)
        model.save(tmp_path)
    assert pytfc.load(tmp_path)(IMAGE)["scores"].argmax() == 5


def test_two_copies_of_a_model_in_one_function():
    teacher, student = pytfc.load(DIGITS), pytfc.load(DIGITS)
    student.trainable_variables[-1].assign_add(np.arange(10))

    @pytfc.function
    def slopes(image):
        with pytfc.GradientTape() as tape:
            loss = ops.SquaredDifference(teacher(image)["scores"], student(image)["scores"])
        return tape.gradient(loss, [teacher.trainable_variables[-1], student.trainable_variables[-1]])

    first, second = slopes(IMAGE)
    assert first.numpy().any()
    assert not np.allclose(first, second)


def test_gradients_for_the_input_of_a_frozen_graph(tmp_path):
    model = pytfc.load(write_graph(tmp_path / "cube.pb", lambda x: {"y": x * x * x}, x=("float32", [])))
    x = pytfc.tensor(2.0)
    with pytfc.GradientTape() as tape, pytfc.ForwardAccumulator(x, 2.0) as forward:
        tape.watch(x)
        y = model(x)["y_out"]
    assert (tape.gradient(y, x).item(), forward.jvp(y).item(), dict(model.variables)) == (12, 24, {})
    with pytest.raises(errors.FailedPreconditionError, match="frozen"):
        model.save(tmp_path / "saved")


@pytest.mark.parametrize(
    ("mode", "steps"), [(lambda f: f, 1000), (pytfc.function, 10000)], ids=["eager", "traced"]
)
def test_memory_stays_flat(mode, steps):
    model, optimizer = pytfc.load(DIGITS), optimizers.Adam()
    step = mode(lambda: optimizer.minimize(lambda: model(IMAGE)["scores"][0, 3], model.trainable_variables))
    for _ in range(100):
        step()
    before = allocated_bytes()
    for _ in range(steps):
        step()
    assert allocated_bytes() - before < 16 * steps  # Less than the smallest allocation for each step.


def bias_of(folder):
    return pytfc.load(folder).variables["sequential/dense/bias"].numpy()[0]


@pytest.fixture
def model(tmp_path):
    model = pytfc.load(shutil.copytree(DIGITS, tmp_path / "model"))
    model.variables["sequential/dense/bias"].assign(np.full(10, 7))
    return model


def test_saving_over_the_source_keeps_other_files(model, tmp_path):
    (model.path / "notes.txt").write_text("mine")
    for _ in range(2):
        model.save(model.path)
    model.save(tmp_path / "new/place")
    assert (bias_of(model.path), bias_of(tmp_path / "new/place")) == (7, 7)
    files = {path.relative_to(model.path).as_posix() for path in model.path.rglob("*") if path.is_file()}
    assert files == {
        "notes.txt",
        "saved_model.pb",
        "variables/variables.index",
        "variables/variables.data-00000-of-00001",
    }


def test_a_model_that_is_being_trained_needs_its_folder_no_more(model, tmp_path):
    shutil.rmtree(model.path)
    model.save(tmp_path / "saved")
    assert bias_of(tmp_path / "saved") == 7


def test_saving_replaces_nothing_but_a_model(model, tmp_path):
    for target in tmp_path, model.path / "saved_model.pb":
        with pytest.raises(errors.AlreadyExistsError):
            model.save(target)


def test_a_graph_that_has_changed_on_disk_is_noticed(tmp_path):
    model = pytfc.load(shutil.copytree(DIGITS, tmp_path / "model"))
    (model.path / "saved_model.pb").write_bytes(b"other")
    assert model(IMAGE)["scores"].shape == (1, 10)
    with pytest.raises(errors.FailedPreconditionError, match="has changed"):
        model.save(tmp_path / "saved")
