"""Turns a seed into a program's source, which is all that is needed to run it."""

import re

from generators.programs import control, elementwise, movement, networks, windows
from generators.programs.writer import WIDTHS, Value, Writer, is_open, listed

REQUESTS = 10
BATCHES = (1, 1, 1, 2, 2, 3, 5)
LENGTHS = {
    2: (1, 2, 3, 7, 16, 33, 100),
    3: (1, 1, 2, 3, 5, 7, 12, 16, 17, 31, 49, 70),
    4: (1, 2, 3, 5, 7, 8, 12, 13, 16, 25),
}
FAMILIES = elementwise, movement, networks, windows, control


def choose_layers(w):
    """A program leaves out many layers, which makes it likely that the others meet."""
    families = [family for family in FAMILIES if w.chance(0.7)]
    lots = [(layer, count) for family in families for layer, count in family.LAYERS.items() if w.chance(0.7)]
    return [elementwise.unary, elementwise.binary, *(layer for layer, count in lots for _ in range(count))]


def choose_inputs(w):
    """`y` has the shape of `x`, but for sizes that are 1 in some requests, which a guess must not rely on."""
    rank, zeros = w.pick(2, 3, 3, 3, 4, 4), w.pick(0, 0, 1, 2)

    def dim(sizes, has_zero):
        chosen = [w.pick(*sizes) for _ in range(REQUESTS)]
        if has_zero:
            chosen[w.random.randrange(REQUESTS)] = 0
        return tuple(chosen) if w.chance(0.85) else w.pick(*sizes)

    shape = [dim(BATCHES, zeros), *(dim(LENGTHS[rank], zeros == 2) for _ in range(rank - 2))]
    shape.append(w.pick(*WIDTHS[: -2 if rank == 4 else None]) if w.chance(0.9) else dim(LENGTHS[rank], False))
    if w.chance(0.3):  # In the first request all open sizes are equal, by chance.
        size = w.pick(1, 2, 3)
        shape = [(size, *dim[1:]) if is_open(dim) else dim for dim in shape]
    other = [tuple(w.pick(size, size, 1) for size in d) if is_open(d) and w.chance(0.5) else d for d in shape]
    w.ids = Value("ids", (shape[0], shape[1]))
    w.turns = tuple(w.pick(0, 1, 2, 2, 3) for _ in range(REQUESTS))
    return Value("x", tuple(shape), is_exact=True), Value("y", tuple(other), is_exact=True)


def write_requests(w, x, y):
    def shape_in(value, request):
        return [dim[request] if is_open(dim) else dim for dim in value.shape]

    requests = [
        {value.name: shape_in(value, index) for value in (x, y, w.ids)} | {"turns": w.turns[index]}
        for index in range(REQUESTS)
    ]
    requests += [dict(request) for request in w.random.sample(requests, 3)]
    for request in requests[1:]:
        if w.chance(0.1):
            request["assigns"] = w.random.randrange(100)
    if w.takes_nan and not w.may_write:
        requests.append(w.pick(*requests) | {"outlier": w.pick("nan", "nan", "inf", "-inf")})
    open_axes = [axis for axis, dim in enumerate(y.shape) if is_open(dim)]
    full = [request for request in requests[:REQUESTS] if 0 not in request["x"]]
    if open_axes and not w.may_write:
        misfit, axis = w.pick(*full), w.pick(*open_axes)
        shape = [size + 2 * (at == axis) for at, size in enumerate(misfit["x"])]
        # An op need not run, and so need not fail, if a function or a list leaves its result unused.
        is_all_used = not any(re.search(r"def |lists\.", line) for line in w.lines)
        requests.insert(-1, misfit | {"y": shape, "may_fail": True, "must_fail_alike": is_all_used})
    return requests


def is_read(value, lines):
    """Whether a statement outside all nested functions uses its elements."""
    outermost = "\n".join(line for line in lines if not line.startswith(" " * 5))
    return re.search(rf"(?<!shape\()(?<!size\()\b{value}\b(?! =)", outermost)


def write_program(seed):
    w = Writer(seed)
    style = w.pick("graph", "graph", "frames", "references", "function", "function", "function")
    w.may_write = style == "function" and w.chance(0.5)
    w.layers = choose_layers(w)
    x, y = choose_inputs(w)
    w.values += [y, x]
    if w.chance(0.3):
        w.values.append(elementwise.combine(w, x, y))
    for _ in range(w.random.randint(2, 9)):
        w.attempt(lambda: w.layer(w.values[-1] if w.chance(0.8) else w.pick(*w.values)))
    made = dict.fromkeys(w.values[2:] or [x])
    results = [value for value in made if not is_read(value, w.lines) or w.chance(0.1)] or [w.values[-1]]
    declared = {v.name: [None if is_open(dim) else dim for dim in v.shape] for v in (x, y, w.ids)}
    return "\n".join(
        [
            f"# Seed {seed}. The names that are not defined here are those of prelude.py.",
            f"STYLE = {style!r}",
            f"SHAPES = {declared}",
            f"DECLARES_SHAPES = {w.chance(0.9)}",
            f"THREADS = {w.pick(1, 2)}",
            "REQUESTS = [",
            *(f"    {request}," for request in write_requests(w, x, y)),
            "]",
            *w.weights,
            "",
            "def program(x, y, ids, turns, one):",
            *w.lines,
            f"    return {listed(results)}",
            "",
        ]
    )
