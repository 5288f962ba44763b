"""Random histories of a program that shares large variables, each step checked against NumPy.

A history traces, calls, assigns, saves, pickles, differentiates, drops and collects in a random order. It
looks for state that goes stale: a packed weight, a plan, a tape's function or a released original.
"""

import dataclasses
import functools
import gc
import pickle
from collections.abc import Callable

import numpy as np

import pytfc
from generators.layers import CHANNELS, LAYERS, SHAPES, random_weight
from generators.saved_layers import write_model
from pytfc import ops

STEPS = 40
TOLERANCE = 1e-4  # As a share of the largest value. A stale or lost weight is off by far more.
MOMENTUM, RATE = 0.5, 0.01
# The input's batch, height and width. The large ones make Winograd's method pay.
SIZES = [(1, 1, 1), (1, 1, 2), (3, 1, 1), (1, 2, 3), (2, 2, 2), (1, 3, 5), (2, 4, 3), (1, 8, 8), (1, 12, 12)]


@dataclasses.dataclass(eq=False)
class Weight:
    """A variable, and what NumPy says that it and its optimizer's slot hold."""

    kind: str
    variable: pytfc.Variable
    value: np.ndarray
    velocity: np.ndarray | float = 0.0


@dataclasses.dataclass(eq=False)
class Chain:
    """A function of one tensor, and the steps that it takes: each a layer's name and its weight, or a key of
    ELEMENTWISE and None."""

    function: Callable
    steps: list


@dataclasses.dataclass(eq=False)
class Model:
    model: pytfc.Model
    weights: dict


@pytfc.custom_gradient
def sine_with_half_its_gradient(x):
    return ops.Sin(x), lambda dy: dy * ops.Cos(x) * 0.5


# Ours, NumPy's, and its derivative.
ELEMENTWISE = {
    "tanh": (ops.Tanh, np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "custom": (sine_with_half_its_gradient, np.sin, lambda x: np.cos(x) / 2),
}


def run_steps(steps, x):
    for name, weight in steps:
        x = LAYERS[name].ours(x, weight.variable) if weight else ELEMENTWISE[name][0](x)
    return x


def expected_values(steps, x):
    """The input, and the result of each step."""
    values = [x.astype(np.float64)]
    for name, weight in steps:
        last = values[-1]
        values.append(LAYERS[name].forward(last, weight.value) if weight else ELEMENTWISE[name][1](last))
    return values


def expected_gradients(steps, values, dy):
    """For the input, and for each weight."""
    by_weight = {}
    for (name, weight), x in zip(steps[::-1], values[-2::-1], strict=True):
        if weight:
            dy, dw = LAYERS[name].backward(x, weight.value, dy)
            by_weight[weight] = by_weight.get(weight, 0) + dw
        else:
            dy = dy * ELEMENTWISE[name][2](x)
    return dy, by_weight


def check(ours, expected):
    assert ours.shape == expected.shape
    error = np.abs(np.asarray(ours) - expected).max()
    assert error <= TOLERANCE * np.abs(expected).max()


def in_a_branch(function):
    return lambda x: pytfc.cond(ops.Size(x) > 0, lambda: function(x), lambda: x)


def twice_in_a_loop(function):
    return lambda x: pytfc.while_loop(lambda n, _: n < 2, lambda n, x: (n + 1, function(x)), [0, x])[1]


class History:
    def __init__(self, seed, folder):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.weights, self.chains, self.models = [], [], []
        self.checks = []  # Each is due at some later step, whatever has happened by then.
        # Each history leaves most layers and some actions out, which makes long runs of the others likely.
        self.layers = [self.pick(list(LAYERS)) for _ in range(self.pick([2, 3, 4, 8]))]
        self.optimizer = pytfc.optimizers.SGD(RATE, MOMENTUM)
        for kind in SHAPES:
            self.add_weight(kind)

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def flip(self):
        return self.rng.random() < 0.5

    def random_input(self):
        return self.rng.standard_normal((*self.pick(SIZES), CHANNELS), np.float32)

    def add_weight(self, kind):
        value = random_weight(self.rng, kind)
        self.weights.append(
            Weight(kind, pytfc.Variable(value, name=f"w{len(self.weights)}"), value.astype(float))
        )

    def random_steps(self):
        steps = []
        for _ in range(self.pick([1, 1, 2])):
            name = self.pick(self.layers)
            steps.append((name, self.pick([w for w in self.weights if w.kind == LAYERS[name].weight])))
            if self.flip():
                steps.append((self.pick(list(ELEMENTWISE)), None))
        return steps

    def eager_chain(self):
        steps = self.random_steps()
        return Chain(lambda x: run_steps(steps, x), steps)

    def model_chain(self):
        held, name = self.pick(self.models), self.pick(self.layers)
        signature = held.model.signatures[name]
        return Chain(lambda x: signature(x)["y"], [(name, held.weights[LAYERS[name].weight])])

    def any_chain(self):
        if self.chains and self.rng.random() < 0.6:
            return self.pick(self.chains)
        return self.model_chain() if self.models and self.flip() else self.eager_chain()

    def trace(self):
        inner = self.any_chain() if self.flip() else self.eager_chain()
        function, steps = inner.function, inner.steps
        form = self.pick(["plain", "plain", "plain", "branch", "loop"])
        if form == "branch":
            function = in_a_branch(function)
        elif form == "loop" and len(steps) <= 2:
            function, steps = twice_in_a_loop(function), steps * 2
        open_sizes = [pytfc.TensorSpec([None, None, None, CHANNELS], pytfc.float32)]
        traced = pytfc.function(lambda x: function(x), input_signature=self.pick([None, open_sizes]))
        self.chains.append(Chain(traced, steps))
        self.call(self.chains[-1])

    def call(self, chain=None):
        chain = chain or self.any_chain()
        x = self.random_input()
        for _ in range(self.pick([1, 1, 2, 3])):
            y, expected = chain.function(x), expected_values(chain.steps, x)[-1]
            check(y, expected)
            x = x if self.flip() else self.random_input()
        self.checks.append(lambda: check(y, expected))

    def call_on_every_size(self):
        chain = self.any_chain()
        for size in SIZES[:-1]:
            x = self.rng.standard_normal((*size, CHANNELS), np.float32)
            check(chain.function(x), expected_values(chain.steps, x)[-1])

    def pass_as_argument(self):
        """One trace serves each variable of a kind."""
        layer = LAYERS[self.pick(self.layers)]
        traced, x = pytfc.function(layer.ours), self.random_input()
        for _ in range(3):
            weight = self.pick([w for w in self.weights if w.kind == layer.weight])
            check(traced(x, weight.variable), layer.forward(x.astype(float), weight.value))

    def use_a_new_weight(self):
        """A weight's first few uses decide how it is packed, so these come in a row and are dropped."""
        kind = LAYERS[self.pick(self.layers)].weight
        self.add_weight(kind)
        for _ in range(4):
            name = self.pick([name for name, layer in LAYERS.items() if layer.weight == kind])
            steps = [(name, self.weights[-1])]
            function = functools.partial(run_steps, steps)
            self.call(Chain(pytfc.function(function) if self.rng.random() < 0.7 else function, steps))

    def read(self):
        weight = self.pick(self.weights)
        tensor, expected = weight.variable.read(), weight.value
        if self.flip():
            array = weight.variable.numpy()
            check(array, expected)
            array[...] = np.nan
        self.checks.append(lambda: check(tensor, expected))

    def assign(self):
        weight = self.pick(self.weights)
        variable, change = weight.variable, random_weight(self.rng, weight.kind)
        other = self.pick([w for w in self.weights if w.kind == weight.kind])
        rows = np.int32([2, 0])
        changed_rows = weight.value.copy()
        changed_rows[rows] = change[rows]
        write, value = self.pick(
            [
                (lambda: variable.assign(change), change.astype(float)),
                (lambda: variable.assign_add(change / 4), weight.value + change / 4),
                (lambda: variable.assign(variable * -0.75), weight.value * -0.75),
                (lambda: variable.assign(other.variable), other.value),
                (lambda: ops.ResourceScatterUpdate(variable, rows, change[rows]), changed_rows),
            ]
        )
        (pytfc.function(write) if self.flip() else write)()
        weight.value = value

    def record(self):
        """Gives a function that finishes a gradient and checks it, and the gradients that it must give."""
        chain, x = self.any_chain(), self.random_input()
        dy = self.rng.standard_normal(x.shape, np.float32)
        values = expected_values(chain.steps, x)
        dx, by_weight = expected_gradients(chain.steps, values, dy.astype(float))
        variables = [weight.variable for weight in by_weight]

        def forward(x):
            with pytfc.GradientTape() as tape:
                tape.watch([x, *variables])
                y = chain.function(x)
            return tape, y

        def both_ways(x, dy):
            tape, y = forward(x)
            return tape.gradient(y, [x, *variables], dy)

        def checked(gradients):
            for ours, expected in zip(gradients, [dx, *by_weight.values()], strict=True):
                check(ours, expected)
            return gradients[1:]

        source = pytfc.tensor(x)
        if self.rng.random() < 0.3:
            gradients = pytfc.function(both_ways)(source, dy)
            return lambda: checked(gradients), by_weight
        tape, y = forward(source)
        check(y, values[-1])
        return lambda: checked(tape.gradient(y, [source, *variables], dy)), by_weight

    def differentiate(self):
        self.record()[0]()

    def differentiate_later(self):
        self.checks.append(self.record()[0])

    def train(self):
        finish, by_weight = self.record()
        # Steps of a fixed length keep the weights, and so the rounding errors, at their first size.
        scales = [1 / np.abs(gradient).max() for gradient in by_weight.values()]
        gradients = [gradient * scale for gradient, scale in zip(finish(), scales, strict=True)]
        self.optimizer.apply_gradients(zip(gradients, [weight.variable for weight in by_weight], strict=True))
        for weight, gradient in zip(by_weight, gradients, strict=True):
            weight.velocity = MOMENTUM * weight.velocity - RATE * gradient.numpy().astype(float)
            weight.value = weight.value + weight.velocity

    def pickle(self):
        """Goes on with the optimizer's copy, and adds the copy of a variable to the others."""
        weight = self.pick(self.weights)
        self.optimizer = pickle.loads(pickle.dumps(self.optimizer))
        for other in self.weights:
            if np.any(other.velocity):
                check(self.optimizer.slot(other.variable, "velocity"), other.velocity)
        copy = pickle.loads(pickle.dumps(weight.variable))
        self.weights.append(Weight(weight.kind, copy, weight.value))

    def save_and_load(self):
        folder = self.folder / f"model{self.rng.integers(2)}"
        if self.models:
            held = self.pick(self.models)
            held.model.save(folder / "saved")
            path, values = folder / "saved", {kind: weight.value for kind, weight in held.weights.items()}
        else:
            path, values = (
                folder / f"first{len(self.weights)}",
                {k: random_weight(self.rng, k) for k in SHAPES},
            )
            write_model(path, values)
        model = pytfc.load(path, threads=self.pick([1, 2]))
        weights = {kind: Weight(kind, model.variables[kind], values[kind].astype(float)) for kind in SHAPES}
        self.models.append(Model(model, weights))
        self.weights += weights.values()
        self.call(self.model_chain())

    def drop(self):
        items = self.pick([self.chains, self.chains, self.models, self.checks])
        if items:
            items.remove(self.pick(items))

    def collect(self):
        gc.collect()

    def check_an_earlier_result(self):
        if self.checks:
            self.checks.pop(self.rng.integers(len(self.checks)))()

    def run(self):
        actions = {
            self.trace: 6,
            self.call: 8,
            self.call_on_every_size: 1,
            self.pass_as_argument: 1,
            self.use_a_new_weight: 2,
            self.read: 1,
            self.assign: 4,
            self.differentiate: 2,
            self.differentiate_later: 2,
            self.train: 2,
            self.pickle: 1,
            self.save_and_load: 1,
            self.drop: 4,
            self.collect: 1,
            self.check_an_earlier_result: 4,
        }
        chosen = [
            action for action in actions if action in (self.trace, self.call) or self.rng.random() < 0.7
        ]
        lots = [action for action in chosen for _ in range(actions[action])]
        for number in range(STEPS):
            action = self.pick(lots)
            print(number, action.__name__)
            action()
        self.chains.clear()
        self.models.clear()
        gc.collect()
        for pending in self.checks:
            pending()
        for weight in self.weights:
            check(weight.variable, weight.value)


def run_history(seed, folder):
    """A history has its own context, and collects only when it says so. A seed thus repeats alone."""
    gc.freeze()  # Collections then skip what other tests have left.
    gc.disable()
    try:
        with pytfc.Context(threads=1 + seed % 2, asynchronous=seed % 5 == 4):
            History(seed, folder).run()
    finally:
        gc.enable()
        gc.collect()
        gc.unfreeze()
