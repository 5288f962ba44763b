"""Optimizers and schedules follow Keras step by step, and checkpoints resume them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, optimizers, schedules
from support.programs import DIGITS, stock_path, with_stock

RANDOM = np.random.default_rng(0)
WEIGHTS = {"kernel": RANDOM.standard_normal((3, 4), "f4"), "bias": RANDOM.standard_normal(4, "f4")}
# Some steps lie under the limits of clipping, and some far over.
GRADIENTS = [
    [scale * RANDOM.standard_normal(value.shape, "f4") for value in WEIGHTS.values()]
    for scale in (1, 0.05, 4, 0, 1, 0.3, 2, 0.1)
]
DECAY = {"initial_learning_rate": 0.1, "decay_steps": 3}
CASES = [
    ("SGD", {"weight_decay": 0.5, "momentum": 0.9, "nesterov": True}, None),
    ("SGD", {"clipnorm": 1.5}, ("ExponentialDecay", {**DECAY, "decay_rate": 0.5})),
    ("SGD", {"clipvalue": 0.5}, ("ExponentialDecay", {**DECAY, "decay_rate": 0.5, "staircase": True})),
    ("SGD", {"global_clipnorm": 2.0}, ("InverseTimeDecay", {**DECAY, "decay_rate": 2.0})),
    ("SGD", {}, ("PolynomialDecay", {**DECAY, "end_learning_rate": 0.01, "power": 2.0})),
    ("SGD", {}, ("PolynomialDecay", {**DECAY, "cycle": True})),
    ("SGD", {}, ("PiecewiseConstantDecay", {"boundaries": [1, 4], "values": [0.1, 0.5, 0.02]})),
    ("Adam", {"clipnorm": 1.0, "weight_decay": 0.1}, ("CosineDecay", {**DECAY, "alpha": 0.2})),
    ("Adam", {"learning_rate": 0.1, "amsgrad": True, "beta_2": 0.5}, None),
    ("AdamW", {"learning_rate": 0.1}, None),
    ("AdamW", {"weight_decay": 0.3}, ("CosineDecay", {**DECAY, "warmup_target": 0.3, "warmup_steps": 2})),
    ("RMSprop", {}, None),
    ("RMSprop", {"learning_rate": 0.05, "momentum": 0.8, "rho": 0.7, "global_clipnorm": 1.0}, None),
    ("RMSprop", {"learning_rate": 0.05, "centered": True, "epsilon": 0.01, "weight_decay": 0.2}, None),
]
EACH_CASE = pytest.mark.parametrize("case", range(len(CASES)), ids=lambda i: f"{CASES[i][0]}-{i}")
EACH_MODE = pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])


class Training:
    def __init__(self, case, mode=lambda f: f):
        name, options, schedule = CASES[case]
        if schedule:
            options = {**options, "learning_rate": getattr(schedules, schedule[0])(**schedule[1])}
        self.optimizer = getattr(optimizers, name)(**options)
        self.optimizer.exclude_from_weight_decay(var_names=["bias"])
        self.variables = [pytfc.Variable(value, name=name) for name, value in WEIGHTS.items()]
        self.checkpoint = pytfc.Checkpoint(variables=self.variables, optimizer=self.optimizer)
        self._step = mode(lambda step: self.optimizer.apply_gradients(zip(step, self.variables, strict=True)))

    def history(self, gradients):
        found = []
        for step in gradients:
            self._step(step)
            found.append(np.concatenate([variable.numpy().ravel() for variable in self.variables]))
        return np.array(found)


def head():
    return {"a.b/c": pytfc.Variable([1.0, 2.0]), "layers": [pytfc.Variable(7, pytfc.int64)]}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder, variables, adam = tmp_path_factory.mktemp("optimizers"), head(), optimizers.Adam(0.0)
    adam.apply_gradients([([1.0, 1.0], variables["a.b/c"])])
    pytfc.Checkpoint(head=variables, optimizer=adam).save(folder / "ours")
    jobs = {index: ("optimize", *case, WEIGHTS, GRADIENTS) for index, case in enumerate(CASES)}
    jobs["restored"] = ("exchange_checkpoints", stock_path(folder / "ours"), stock_path(folder / "theirs"))
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    script = Path(__file__).with_name("stock_training.py")
    with_stock(script, folder / "jobs")
    return {**pickle.loads((folder / "jobs").read_bytes()), "theirs": folder / "theirs"}


@EACH_MODE
@EACH_CASE
def test_each_step_is_that_of_keras(stock, case, mode):
    # Keras takes 1 - beta_2 in float64 for Adam's moment and in float32 for its correction, which scales each
    # step by 1 + 6.4e-6.
    start = np.concatenate([value.ravel() for value in WEIGHTS.values()])
    travelled = np.abs(np.diff(stock[case], axis=0, prepend=start[None])).cumsum(axis=0)
    error = np.abs(Training(case, mode).history(GRADIENTS) - stock[case])
    np.testing.assert_array_less(error, 1e-6 + 1e-5 * travelled)


def test_checkpoints_pass_to_and_from_tensorflow(stock):
    assert stock["restored"] == [[1, 2], 7]
    variables = head()
    assert pytfc.Checkpoint(head=variables).restore(stock["theirs"])
    assert (variables["a.b/c"].tolist(), variables["layers"][0].item()) == ([2, 4], 14)


@EACH_MODE
@EACH_CASE
def test_a_resumed_run_is_the_same_as_a_whole_one(case, mode, tmp_path):
    first, second = Training(case, mode), Training(case, mode)
    first.checkpoint.save(tmp_path / "start")
    beginning = first.history(GRADIENTS[:3])
    first.checkpoint.save(tmp_path / "new/folder/step")
    end = first.history(GRADIENTS[3:])
    for training in second, first:
        training.checkpoint.restore(tmp_path / "new/folder/step")
        np.testing.assert_array_equal(training.history(GRADIENTS[3:]), end)
    first.checkpoint.restore(tmp_path / "start")
    np.testing.assert_array_equal(first.history(GRADIENTS[:3]), beginning)


def test_a_checkpoint_holds_a_model_a_changed_rate_and_a_generator(tmp_path):
    def objects():
        random = np.random.Generator(np.random.MT19937())
        return {"model": pytfc.load(DIGITS), "optimizer": optimizers.SGD(), "random": random}

    saved, restored, image = objects(), objects(), np.zeros((1, 16, 16, 1), np.float32)
    saved["model"].variables["sequential/dense/bias"].assign(1000 * np.eye(10)[6])
    saved["optimizer"].learning_rate = 0.25
    pytfc.Checkpoint(**saved).save(tmp_path / "all")
    restored["model"](image)
    pytfc.Checkpoint(**restored).restore(tmp_path / "all.index")
    assert restored["model"](image)["scores"].argmax() == 6
    assert restored["optimizer"].learning_rate.item() == 0.25
    assert restored["random"].random() == saved["random"].random()


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    a, b, adam = pytfc.Variable(1.0), pytfc.Variable([2.0]), optimizers.Adam(0.0)
    adam.apply_gradients([(1.0, a)])
    pytfc.Checkpoint(a=a, b=b, optimizer=adam).save(tmp_path / "saved")
    a.assign(5.0)
    for others, error, text in [
        ({"b": pytfc.Variable([0.0, 0.0])}, errors.InvalidArgumentError, r"b is float32\[2\].*float32\[1\]"),
        ({"b": pytfc.Variable([0])}, errors.InvalidArgumentError, "b is int32"),
        ({"c": [b]}, errors.NotFoundError, "no value for c/0"),
        ({"optimizer": optimizers.SGD(momentum=0.5)}, errors.NotFoundError, "optimizer/velocity"),
    ]:
        with pytest.raises(error, match=text):
            pytfc.Checkpoint(a=a, **others).restore(tmp_path / "saved", missing_ok=True)
    assert a.item() == 5


def test_only_an_absent_checkpoint_starts_a_run_afresh(tmp_path):
    checkpoint = pytfc.Checkpoint(a=pytfc.Variable(1.0))
    assert not checkpoint.restore(tmp_path / "no/such", missing_ok=True)
    with pytest.raises(errors.NotFoundError):
        checkpoint.restore(tmp_path / "saved")
    checkpoint.save(tmp_path / "saved")
    next(tmp_path.glob("saved.data-*")).unlink()
    with pytest.raises(errors.Error, match=r"saved\.data"):
        checkpoint.restore(tmp_path / "saved", missing_ok=True)


def test_a_checkpoint_refuses_what_would_lose_state(tmp_path):
    weight, adam = pytfc.Variable(1.0, name="weight"), optimizers.Adam()
    adam.apply_gradients([(1.0, weight)])
    with pytest.raises(errors.FailedPreconditionError, match="state for weight"):
        pytfc.Checkpoint(optimizer=adam).save(tmp_path / "saved")
    with pytest.raises(TypeError, match="epoch/0 is 3"):
        pytfc.Checkpoint(epoch=[3])
    with pytest.raises(errors.InvalidArgumentError, match="prefix"):
        pytfc.Checkpoint(weight=weight).save(tmp_path)
    with pytest.raises(errors.FailedPreconditionError, match="traced"):
        pytfc.function(lambda: pytfc.Checkpoint(weight=weight).save(tmp_path / "saved"))()
    assert list(tmp_path.iterdir()) == []


def test_equal_variables_never_swap_their_pickled_states():
    sgd, twins = pytfc.optimizers.SGD(1.0, momentum=0.5), [pytfc.Variable(1.0), pytfc.Variable(2.0)]
    sgd.apply_gradients(zip([pytfc.tensor(1.0), pytfc.tensor(2.0)], twins, strict=True))
    assert [twin.numpy() for twin in twins] == [0, 0]
    restored = pickle.loads(pickle.dumps(sgd))
    with pytest.raises(ValueError, match="states differ"):
        restored.slot(pytfc.Variable(0.0), "velocity")
    assert [restored.slot(twin, "velocity").numpy() for twin in reversed(twins)] == [-2, -1]


def test_decay_and_its_exceptions_survive_separate_pickles():
    adam, weights = optimizers.AdamW(0.1, 0.5), [pytfc.Variable(value) for value in (1.0, 2.0)]
    adam.exclude_from_weight_decay([weights[1]])
    adam.apply_gradients([(1.0, weight) for weight in weights])
    restored, copies = (pickle.loads(pickle.dumps(part)) for part in (adam, weights))
    for optimizer, variables in (adam, weights), (restored, copies):
        for _ in range(2):
            optimizer.apply_gradients([(0.5, variable) for variable in variables])
    assert [copy.item() for copy in copies] == [weight.item() for weight in weights]


def test_any_function_of_the_step_is_a_schedule():
    sgd, weight = optimizers.SGD(lambda step: 1 / (step + 1)), pytfc.Variable(0.0)
    step = pytfc.function(lambda: sgd.apply_gradients([(-6.0, weight)]))
    for _ in range(3):
        step()
    assert (weight.item(), sgd.learning_rate.item()) == (11, 0.25)
    with pytest.raises(TypeError, match="schedule"):
        sgd.learning_rate = 0.1


def test_options_that_make_no_sense():
    for options in {"clipnorm": 1, "clipvalue": 1}, {"clipnorm": -1}, {"weight_decay": float("nan")}:
        with pytest.raises(ValueError, match=next(iter(options))):
            optimizers.RMSprop(**options)
    with pytest.raises(ValueError, match="decay_steps"):
        schedules.CosineDecay(0.1, 0)
