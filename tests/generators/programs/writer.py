"""Writes the source of a program, and knows the shape of each value in each request.

A dimension is an int if the graph knows it, or else a tuple of its sizes, one for each request. So a layer
can tell whether it is valid for all requests, sizes of 0 and 1 among them, and raises `Unfit` if it is not.
"""

import contextlib
import math
import random
from typing import NamedTuple

MOST_ELEMENTS = 400_000
WIDTHS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 24, 32, 33, 40, 64, 64, 128, 144)
ATTEMPTS = 30


class Unfit(Exception):
    pass


def require(condition):
    if not condition:
        raise Unfit


def is_open(dim):
    return isinstance(dim, tuple)


def lift(function, *dims):
    """Applies a function of sizes to dimensions."""
    count = max((len(dim) for dim in dims if is_open(dim)), default=0)
    if not count:
        return function(*dims)
    return tuple(function(*(dim[i] if is_open(dim) else dim for dim in dims)) for i in range(count))


def least(dim):
    return min(dim) if is_open(dim) else dim


def most(dim):
    return max(dim) if is_open(dim) else dim


def product(dims):
    return lift(lambda *sizes: math.prod(sizes), *dims)


def replaced(items, index, *new):
    index %= len(items)
    return (*items[:index], *new, *items[index + 1 :])


def broadcast(*shapes):
    def join(*sizes):
        others = set(sizes) - {1}
        require(len(others) <= 1)
        return max(others, default=1)

    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes), strict=True)
    return tuple(lift(join, *column) for column in columns)


def listed(items):
    return f"[{', '.join(map(str, items))}]"


class Value(NamedTuple):
    """A tensor, which is float32 unless the layer that holds it knows better."""

    name: str
    shape: tuple
    is_exact: bool = False
    """Whether every engine gives the same bits, so that it may be compared, rounded or sorted."""

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    def size(self, axis):
        return f"tf.shape({self})[{axis}]" if is_open(self.shape[axis]) else str(self.shape[axis])

    def sizes(self):
        return tuple(self.size(axis) for axis in range(self.rank))

    def width(self):
        """Its last dimension, for a layer that needs to know it."""
        require(self.rank and not is_open(self.shape[-1]) and self.shape[-1])
        return self.shape[-1]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.weights, self.lines = [], []  # The statements outside and inside the program's function.
        self.values = []  # The results of layers that are in scope.
        self.layers = []
        self.ids = None  # The input of integers.
        self.turns = ()  # The input `turns`, a small integer, as a dimension.
        self.may_write = False
        self.depth = self.count = 0
        self.takes_nan = True  # False once an op is used whose result for NaN stock leaves to chance.

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        require(x.rank)
        return self.pick(x.rank - 1, *range(x.rank))

    def spelt(self, axis, rank):
        """An axis, counted from either end."""
        return self.pick(axis, axis - rank)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def line(self, text):
        self.lines.append("    " * (self.depth + 1) + text)

    def let(self, expression, shape, is_exact=False):
        require(len(shape) <= 6 and most(product(shape)) <= MOST_ELEMENTS)
        value = Value(self.name("v" if not is_exact else "e"), tuple(shape), is_exact)
        self.line(f"{value} = {expression}")
        return value

    def variable(self, expression):
        name = self.name("w")
        self.weights.append(f"{name} = {expression}")
        return name

    def weight(self, *shape, scale=1.0, is_positive=False):
        """A constant, a variable, or a value that only the run knows. It may be an earlier one."""
        require(not any(map(is_open, shape)) and math.prod(shape) <= MOST_ELEMENTS)
        contents = f"{list(shape)}, {scale:.3g}"
        function = "positive" if is_positive else "normal"
        alike = [line for line in self.weights if f"{function}({contents}," in line]
        if alike and self.chance(0.25):
            return Value(self.pick(*alike).split()[0], shape)
        array = f"{function}({contents}, seed={self.count})"
        name = self.variable(self.pick(array, f"variable({array})"))
        return self.let(f"{name} * one", shape) if self.chance(0.08) else Value(name, shape)

    def channels(self, x, **how):
        """A weight that broadcasts along the last axis, in one of the shapes that exporters give it."""
        if not x.rank or is_open(x.shape[-1]):
            return self.weight(**how)
        width = x.shape[-1]
        shape = self.pick((width,), (width,), (width,), (1,) * (x.rank - 1) + (width,), (), (1,))
        return self.weight(*shape, **how)

    def attempt(self, write):
        """Calls `write` until it fits, and takes back what it wrote each time that it did not."""
        lists = self.weights, self.lines, self.values
        for _ in range(ATTEMPTS):
            lengths, state = [len(items) for items in lists], (self.depth, self.takes_nan)
            with contextlib.suppress(Unfit):
                return write()
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            self.depth, self.takes_nan = state
        raise Unfit

    def partner(self, x, fits):
        """An earlier value, other than `x` if there is one, for which `fits` is true and does not raise."""
        found = []
        for value in self.values:
            with contextlib.suppress(Unfit):
                found += [value] if value != x and fits(value) else []
        return self.pick(*found or [x])

    def twin(self, x):
        return self.partner(x, lambda other: other.shape == x.shape)

    def layer(self, x, keeps_shape=False):
        def write():
            y = self.pick(*self.layers)(self, x)
            require(not keeps_shape or y.shape == x.shape)
            return y

        self.values.append(self.attempt(write))
        return self.values[-1]

    def chain(self, x):
        """A few layers, which give the shape that they took."""
        for _ in range(self.pick(1, 1, 2)):
            x = self.layer(x, keeps_shape=True)
        return x

    @contextlib.contextmanager
    def function(self, prefix, *parameters, decorator=None):
        """Writes a nested def, whose values go out of scope with it."""
        require(self.depth < 2)
        name, num_values = self.name(prefix), len(self.values)
        if decorator:
            self.line(f"@{decorator}")
        self.line(f"def {name}({', '.join(map(str, parameters))}):")
        self.depth += 1
        yield name
        self.depth -= 1
        del self.values[num_values:]
