"""Checks of gradient rules. A case is written as for ops.harness. Its sources are its arrays of floats.

    check_gradient("Pow", positive(2, 3), real(3))
    check_program(Op("Sin", Op("Exp", x)))

With random seeds for the results and a random direction for the sources, each case must pass all of these:

- Our tape gives stock's Python's gradient, and its second one where stock has that.
- In float64, both agree with central differences.
- Forward mode is the adjoint of reverse mode.
- A graph gives what the tape gives, whether its shapes are known, unknown, or even its integers are.

`wrt` lists the sources by their order among the arrays, and `outputs` the results. `skip` names what does not
apply: "stock", "stock second", "differences", "second", "forward", "tape" or "unknown".
"""

import functools

import numpy as np

from support import harness, libraries, processes
from support.harness import Op, difference
from support.signatures import CODES, c128, f32, f64
from support.values import is_inexact, rand

TOLERANCE = 64  # In the units of ops.harness.
# For central differences: the step, and the error allowed. Float32 is used only where stock has no gradient.
DIFFERENCES = {harness.UNIT[f64]: (1e-6, 2e-6), harness.UNIT[f32]: (2e-3, 5e-3)}


def real(*shape):
    return rand(f64, *shape)


def positive(*shape):
    return rand(f64, *shape, low=0.5)


@functools.cache
def ours():
    return processes.Worker(libraries.our_library(), module="gradients.worker")


@functools.cache
def stock():
    return processes.Worker(
        "", module="gradients.stock", LD_PRELOAD="", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0"
    )


def _lifted(steps, is_chosen, op, **attrs):
    """Moves the chosen arrays into steps of their own, in front. One that is used twice gets one step."""

    def arrays(item):
        return [a for part in item for a in arrays(part)] if isinstance(item, list) else [item]

    chosen = {
        id(a): a
        for step in steps
        for a in arrays(step["inputs"])
        if isinstance(a, np.ndarray) and is_chosen(a)
    }

    def moved(item):
        if isinstance(item, list):
            return [*map(moved, item)]
        if isinstance(item, tuple):
            return item[0] + len(chosen), item[1]
        return (list(chosen).index(id(item)), 0) if id(item) in chosen else item

    type_attr = "T" if op == "Identity" else "dtype"
    front = [
        {
            "op": op,
            "inputs": [a],
            "attrs": {type_attr: ("type", False, CODES[a.dtype]), **attrs},
            "outputs": [a.dtype],
        }
        for a in chosen.values()
    ]
    return front + [{**step, "inputs": moved(step["inputs"])} for step in steps], len(front)


def _dot(left, right):
    return sum(
        np.vdot(a.astype(c128), b.astype(c128)).real
        for a, b in zip(left, right, strict=True)
        if a is not None
    )


class Case:
    def __init__(self, op, wrt, outputs, skip, tol):
        self.op, self.skip, self.tol = op, skip, tol * TOLERANCE
        steps = harness.program([op])[1]
        floats = [
            step["inputs"][0]
            for step in _lifted(steps, lambda a: is_inexact(a.dtype), "Identity")[0][: -len(steps)]
        ]
        chosen = {id(floats[i]) for i in (range(len(floats)) if wrt is None else wrt)}
        self.steps, count = _lifted(steps, lambda a: id(a) in chosen, "Identity")
        self.sources = [step["inputs"][0] for step in self.steps[:count]]
        self.targets = [
            (len(self.steps) - 1, i) for i in outputs or range(len(op.outputs)) if is_inexact(op.outputs[i])
        ]
        self.directions = [rand(x.dtype, *x.shape, low=-1, high=1) for x in self.sources]
        self.seeds = []
        self.seeds = [
            rand(y.dtype, *y.shape, low=-1, high=1) for y in self.ask("in_graph", ["values"])["values"]
        ]

    def ask(self, method, wanted, steps=None, shift=0):
        targets = [(step + shift, i) for step, i in self.targets]
        reply = ours().ask(method, steps or self.steps, targets, self.seeds, self.directions, wanted)
        assert not isinstance(reply, str), f"{method}: {reply}"
        for name, result in reply.items():
            assert isinstance(result, list), f"{method}, {name}: {result}"
        return reply

    def compare(self, found, expected, what):
        for index, (a, b) in enumerate(zip(found, expected, strict=True)):
            if a is None and b is None:
                continue
            a, b = (np.zeros_like(b) if a is None else a), (np.zeros_like(a) if b is None else b)
            floor = max(1, float(np.nan_to_num(abs(b.astype(c128))).max(initial=0)))
            if text := difference(np.asarray(a), np.asarray(b), tol=self.tol, floor=floor, zero_signs=False):
                harness.report(f"{what} {index}: {text}, in {self.op}")

    def close(self, a, b, error, what):
        if not abs(a - b) <= error * (1 + abs(a)):
            harness.report(f"{what}: {a} and {b}, in {self.op}")

    def against_stock(self, found):
        theirs = stock().ask(
            "differentiate", self.steps, self.targets, self.seeds, self.directions, "tape" in self.skip
        )
        assert not isinstance(theirs, str), f"stock gives {theirs:.300}"
        for name in theirs.keys() & found.keys() - ({"second"} if "stock second" in self.skip else set()):
            # A source for which stock has no gradient is left to the differences.
            known = [i for i, item in enumerate(theirs["first"]) if item is not None]
            if name == "first" or len(known) == len(self.sources):
                self.compare(
                    [found[name][i] for i in known],
                    [theirs[name][i] for i in known],
                    f"against stock, {name} gradient",
                )

    def against_differences(self, found, size, error):
        def moved(distance):
            pairs = zip(self.steps, self.sources, self.directions, strict=False)
            front = [{**step, "inputs": [np.asarray(x + distance * v, x.dtype)]} for step, x, v in pairs]
            return self.ask("in_graph", ["values", "first"], front + self.steps[len(front) :])

        after, before = moved(size), moved(-size)

        def slopes(name):
            return [
                None if a is None else (a - b) / (2 * size)
                for a, b in zip(after[name], before[name], strict=True)
            ]

        self.close(
            _dot(found["first"], self.directions),
            _dot(slopes("values"), self.seeds),
            error,
            "gradient and differences",
        )
        if "second" in found:
            probes = [rand(x.dtype, *x.shape) for x in self.sources]
            self.close(
                _dot(found["second"], probes),
                _dot(slopes("first"), probes),
                10 * error,
                "second gradient and differences",
            )

    def with_hidden(self, is_hidden):
        """The steps, with some arrays hidden from static inference. Those of the sources stay in front."""
        return _lifted(self.steps, is_hidden, "PlaceholderWithDefault", shape=("shape", False, None))

    def check(self):
        wanted = [name for name in ("first", "second", "forward") if name not in self.skip]
        found = self.ask("in_graph", wanted)
        others = {} if "tape" in self.skip else {"tape": self.ask("by_tape", wanted)}
        if "unknown" not in self.skip:
            others["unknown shapes"] = self.ask(
                "in_graph", wanted, *self.with_hidden(lambda a: is_inexact(a.dtype))
            )
            others["unknown integers"] = self.ask("in_graph", wanted, *self.with_hidden(lambda a: True))
        for way, results in others.items():
            for name in wanted:
                self.compare(results[name], found[name], f"{way} against a graph, {name} gradient")
        unit = max(harness.UNIT[array.dtype] for array in self.sources + self.seeds)
        if "forward" in found:
            self.close(
                _dot(found["first"], self.directions),
                _dot(found["forward"], self.seeds),
                4 * self.tol * unit,
                "reverse and forward",
            )
        if "stock" not in self.skip:
            self.against_stock(found)
        if "differences" not in self.skip and (unit == harness.UNIT[f64] or "stock" in self.skip):
            self.against_differences(found, *DIFFERENCES[unit])


def check_program(op, wrt=None, outputs=None, skip=(), tol=1):
    try:
        Case(op, wrt, outputs, skip, tol).check()
    except AssertionError as error:
        harness.report(f"{error}, in {op}")


def check_gradient(name, /, *inputs, wrt=None, outputs=None, skip=(), tol=1, **attrs):
    check_program(Op(name, *inputs, **attrs), wrt, outputs, skip, tol)
