"""Models of many kinds that stock TensorFlow wrote give stock's results."""

import concurrent.futures
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import ops
from pytfc.cli import main
from support.programs import stock_path, with_stock
from support.values import assert_close

MAKER = Path(__file__).with_name("stock_models.py")
NAMES = re.findall(r"@maker\ndef (\w+)", MAKER.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with_stock(MAKER, folder)
    return folder


def runs_of(folder):
    return pickle.loads((folder / "runs.pickle").read_bytes())


def assert_same(ours, stocks):
    assert ours.keys() == stocks.keys()
    for key, expected in stocks.items():
        if expected.dtype.kind == "f" and expected.size:
            assert np.ptp(expected) > 1e-3, "such a result would say little"
            assert_close(ours[key], expected, atol=1e-4 * np.abs(expected).max())
        else:
            np.testing.assert_array_equal(ours[key], expected, strict=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_results(folder, name, threads):
    with pytfc.load(folder / name, threads=threads) as model:
        for inputs, expected in runs_of(folder / name):
            assert_same(model(**inputs), expected)


@pytest.mark.parametrize("name", NAMES)
def test_check_agrees(folder, name):
    assert main(["check", str(folder / name)]) == 0


@pytest.mark.parametrize("name", ["recurrent", "image_layers", "version_1_frozen_graph"])
def test_many_threads_share_a_model(folder, name):
    runs = runs_of(folder / name) * 20
    with pytfc.load(folder / name) as model, concurrent.futures.ThreadPoolExecutor(4) as pool:
        for ours, (_, expected) in zip(pool.map(model, [inputs for inputs, _ in runs]), runs, strict=True):
            assert_same(ours, expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])
def test_saved_custom_gradients_count(folder, mode):
    def gradients(x):
        with pytfc.GradientTape() as tape:
            tape.watch(x)
            loss = sum(ops.Sum(ops.Sin(value), [0, 1]) for value in model(x).values())
        return tape.gradient(loss, [x, *model.trainable_variables])

    with pytfc.load(folder / "custom_gradients") as model:
        ours = mode(gradients)(pytfc.tensor(runs_of(folder / "custom_gradients")[0][0]["x"]))
    expected = dict(np.load(folder / "custom_gradients/gradients.npz"))
    assert_same({key: value.numpy() for key, value in zip(expected, ours, strict=True)}, expected)


def test_saved_custom_gradients_count_in_tf_add_gradients(folder):
    with pytfc.load(folder / "custom_gradients") as model, model.graph.as_default():
        x = model.graph.output(model.signature.inputs["x"].name)
        outputs = [model.graph.output(spec.name) for spec in model.signature.outputs.values()]
        loss = sum(ops.Sum(ops.Sin(value), [0, 1]) for value in outputs)
        found = pytfc.ffi.new("TF_Output[]", 1)
        with pytfc.Status() as status:
            ys, xs = ([(value.operation.pointer, value.index)] for value in (loss, x))
            pytfc.lib.TF_AddGradients(
                model.graph.pointer, ys, 1, xs, 1, pytfc.ffi.NULL, status.pointer, found
            )
            status.check()
        name = f"{pytfc.ffi.string(pytfc.lib.TF_OperationName(found[0].oper)).decode()}:{found[0].index}"
        ours = model.session.run(name, {x: runs_of(folder / "custom_gradients")[0][0]["x"]})
    assert_same({"x": ours}, {"x": np.load(folder / "custom_gradients/gradients.npz")["arr_0"]})


def test_a_saved_custom_gradient_outlives_its_model_and_has_a_gradient(folder):
    x = pytfc.tensor(runs_of(folder / "custom_gradients")[0][0]["x"])
    with pytfc.load(folder / "custom_gradients") as model, pytfc.GradientTape() as outer:
        outer.watch(x)
        scale = model.trainable_variables[4].numpy()
        with pytfc.GradientTape() as inner:
            inner.watch(x)
            y = model(x)["passed"] * x
        model.close()
        first = inner.gradient(y, x)
    np.testing.assert_allclose(outer.gradient(first, x), np.broadcast_to(2 * scale, x.shape), rtol=1e-6)


def test_a_sparse_custom_gradient_counts(folder):
    with pytfc.load(folder / "sparse_custom_gradient") as model:
        with pytfc.GradientTape() as tape:
            [rows] = model(np.int32([1, 1])).values()
        assert tape.gradient(rows, model.trainable_variables)[0].tolist() == [100, 20, 0]


def test_a_custom_gradient_that_was_not_saved_is_an_error(folder):
    x = pytfc.Variable(np.ones(4, np.float32))
    with pytfc.load(folder / "unsaved_custom_gradient") as model, pytfc.GradientTape() as tape:
        [y] = model(x).values()
    with pytest.raises(pytfc.errors.NotFoundError, match="custom gradient 'CustomGradient-"):
        tape.gradient(y, x)


@pytest.mark.parametrize(
    "name", ["image_layers", "recurrent", "attention", "module_with_state_and_control_flow"]
)
def test_every_step_that_bench_names_can_be_fetched(folder, name, tmp_path, capsys):
    inputs, expected = runs_of(folder / name)[0]
    np.savez(
        tmp_path / "in.npz",
        **{key: value.astype(bytes) if value.dtype == object else value for key, value in inputs.items()},
    )
    assert main(["bench", str(folder / name), str(tmp_path / "in.npz"), "--seconds=0", "--json"]) == 0
    steps = json.loads(capsys.readouterr().out)["steps"]
    steps = [step for step in steps if re.match("float|int|bool", step["output"])]
    with pytfc.load(folder / name, outputs=[*expected, *(step["name"] for step in steps)]) as model:
        results = model(inputs)
    assert_same({key: results[key] for key in expected}, expected)
    assert all(results[step["name"]].size for step in steps if step["runs"] > 1)


STEPS = 5
TRAININGS = {
    "image_layers": ("Adam", {"learning_rate": 0.003}),
    "causal_convolutions": ("SGD", {"learning_rate": 0.5, "momentum": 0.9, "nesterov": True}),
    "recurrent": ("SGD", {"learning_rate": 0.02, "momentum": 0.5}),
    "attention": ("SGD", {"learning_rate": 0.1}),
    "text_vectorization": ("Adam", {"learning_rate": 0.1, "beta_1": 0.5}),
}


def train(model, inputs, optimizer, options, mode):
    optimizer = getattr(pytfc.optimizers, optimizer)(**options)

    def loss(inputs):
        return sum(ops.Mean(ops.Reshape((value - 0.5) ** 2, [-1]), 0) for value in model(inputs).values())

    step = mode(lambda inputs: optimizer.minimize(lambda: loss(inputs), model.trainable_variables))
    return [step(inputs).item() for _ in range(STEPS)]


@pytest.fixture(scope="module")
def trained(folder, tmp_path_factory):
    """For each model: what our copy gives after training, what stock gives for it, and stock's own losses."""
    saved, jobs, ours = tmp_path_factory.mktemp("trained"), {}, {}
    for name, settings in {
        **TRAININGS,
        "version_1_saved_model": None,
        "module_with_state_and_control_flow": None,
    }.items():
        inputs = runs_of(folder / name)[0][0]
        with pytfc.load(folder / name) as model:
            model(inputs)  # Its plan has now folded the old weights.
            if settings:
                train(model, inputs, *settings, pytfc.function)
                jobs["losses", name] = ("train", stock_path(model.path), inputs, *settings, STEPS)
            for variable in [] if settings else model.variables.values():
                variable.assign(variable if variable.dtype == "string" else variable * 2 + 1)
            model.save(saved / name)
            ours[name] = model(inputs)
        jobs["results", name] = ("predict", stock_path(saved / name), inputs)
    (saved / "jobs").write_bytes(pickle.dumps(jobs))
    with_stock(MAKER.with_name("stock_training.py"), saved / "jobs")
    return ours, pickle.loads((saved / "jobs").read_bytes())


@pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])
@pytest.mark.parametrize("name", TRAININGS)
def test_losses_follow_stocks(folder, trained, name, mode):
    count, expected = trained[1]["losses", name]
    with pytfc.load(folder / name) as model:
        assert len(model.trainable_variables) == count
        losses = train(model, runs_of(folder / name)[0][0], *TRAININGS[name], mode)
    assert np.ptp(expected) > 0.002 * expected[0], "training that changes so little would say little"
    np.testing.assert_allclose(losses, expected, rtol=1e-4)


def test_stock_loads_what_we_save(folder, trained):
    ours, stocks = trained
    for name, results in ours.items():
        assert_same(results, stocks["results", name])
        assert any(
            not np.allclose(results[key], before) for key, before in runs_of(folder / name)[0][1].items()
        )
