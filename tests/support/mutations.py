"""Small wrong changes to a test's steps, for finding inputs that a kernel reads before it checks them.

With $PYTFC_MUTATIONS set to a count, every case of every op test also runs that many wrong copies on our
library, which may give any results or status but must not crash or hang. It is meant for tools/sanitize.py:
AddressSanitizer sees stray reads and refuses the huge tensors that some copies ask for.
"""

import copy
import re

import numpy as np

from support.values import is_inexact

INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 5, 17, 64, 2**31 - 1, 2**32, 2**62, 2**63 - 1]
REALS = [np.nan, np.inf, -np.inf, 0, -1, 1e-30, 3e9, -1e30]
LARGEST_ARRAY = 5000
# A changed path would lead outside the test's own folder.
USES_FILES = re.compile("File|Save|Restore|Checkpoint|SummaryWriter|Print")


def _resized(array, shape):
    if array.size:
        return np.resize(array, shape)
    return np.full(shape, b"" if array.dtype == object else 0, array.dtype)


def _reshaped(array, rng):
    shape = list(array.shape)
    axis = rng.integers(max(len(shape), 1))
    length = shape[axis] if shape else 1
    choices = [[], [0], [1], [length + 1], [max(length - 1, 0)], [length, 1], [2, length]]
    shape[axis : axis + 1] = choices[rng.integers(len(choices))]
    return _resized(array, shape)


def _mutated_text(text, rng):
    at = rng.integers(len(text) + 1)
    return text[:at] + (rng.bytes(1) + text[at + 1 :] if rng.integers(3) else b"")


def _mutated_array(array, rng):
    if not array.size or rng.integers(2) or array.dtype.names or array.dtype == bool:
        return _reshaped(array, rng)
    array, at = array.copy(), rng.integers(array.size)
    if array.dtype == object:
        array.flat[at] = _mutated_text(array.flat[at], rng)
    else:
        with np.errstate(all="ignore"):
            array.flat[at] = rng.choice(REALS if is_inexact(array.dtype) else INTEGERS).astype(array.dtype)
    return array


def _mutated_attr(kind, is_list, value, rng):
    if is_list:
        at = rng.integers(len(value) + 1)
        return value[:at] + [_mutated_attr(kind, False, 0, rng)] * int(rng.integers(2)) + value[at + 1 :]
    return not value if kind == "bool" else rng.choice(INTEGERS if kind == "int" else REALS).item()


def mutated(steps, rng):
    """A copy with a change or two, and their description; or None, if the steps are large or use files."""
    if any(USES_FILES.search(step["op"]) for step in steps):
        return None
    steps = [
        {**step, "inputs": [*map(copy.copy, step["inputs"])], "attrs": dict(step["attrs"])} for step in steps
    ]
    places = []
    for step in steps:
        step["attrs"].pop("seed", None)  # The case's own stream must stay in step with stock's.
        for holder in [step["inputs"], *(item for item in step["inputs"] if isinstance(item, list))]:
            places += [(step, holder, i) for i, item in enumerate(holder) if isinstance(item, np.ndarray)]
        places += [
            (step, step["attrs"], name)
            for name, attr in step["attrs"].items()
            if attr[0] in ("int", "float", "bool")
        ]
    if not places or any(getattr(holder[key], "size", 0) > LARGEST_ARRAY for _, holder, key in places):
        return None
    changes = []
    for index in rng.integers(len(places), size=rng.integers(1, 3)):
        step, holder, key = places[index]
        if isinstance(key, str):
            holder[key] = (*holder[key][:2], _mutated_attr(*holder[key], rng))
            changes.append(f"{step['op']} with {key}={holder[key][2]}")
        else:
            holder[key] = _mutated_array(holder[key], rng)
            changes.append(
                f"{step['op']} with input {key} {list(holder[key].shape)}={holder[key].tolist()!s:.100}"
            )
    return steps, ", and ".join(changes)


def _wrong_arrays(array):
    shape = array.shape
    shapes = {(), (2,), (*shape, 1), (2, *shape), shape[1:]}
    for axis, length in enumerate(shape):
        shapes |= {(*shape[:axis], other, *shape[axis + 1 :]) for other in (0, length + 1)}
    for other in sorted(shapes - {shape}):
        yield _resized(array, other)
    if array.dtype.kind in "if" and 0 < array.size <= (8 if array.dtype.kind == "i" else 1):
        for at in {0, array.size - 1}:
            for value in sorted({-2, -1, 0, 17, array.flat[at - 1].item()} - {array.flat[at].item()}):
                changed = array.copy()
                changed.flat[at] = value
                yield changed


def _wrong_inputs(source):
    if isinstance(source, np.ndarray):
        yield from _wrong_arrays(source)
    elif isinstance(source, list) and source:
        for at in {0, len(source) - 1}:
            for item in _wrong_inputs(source[at]):
                yield [*source[:at], item, *source[at + 1 :]]


def _wrong_attr_values(kind, is_list, value):
    if is_list and kind == "int":
        changed = [
            [*value[:at], item, *value[at + 1 :]] for at in (0, len(value) // 2) for item in (-1, 0, 17)
        ]
        return [value[:-1], [*value, 1], *changed]
    if is_list:
        return [value[:-1], value + value[-1:]]
    if kind == "shape":
        return [[*(value or []), 2]]
    if kind == "bool":
        return [not value]
    return {"int": [-2, -1, 0, 1, 17], "float": [-1.0, 0.0], "string": [b"x"]}.get(kind, [])


def _is_small(source):
    if isinstance(source, list):
        return all(map(_is_small, source))
    return getattr(source, "size", 0) <= LARGEST_ARRAY


def is_small(steps):
    return all(_is_small(step["inputs"]) for step in steps)


def single_mistakes(steps):
    """Copies, with their descriptions, in which one input or attr of the last step is changed."""
    *earlier, last = steps
    inputs, attrs = last["inputs"], last["attrs"]
    for at, source in enumerate(inputs):
        for wrong in _wrong_inputs(source):
            step = last | {"inputs": [*inputs[:at], wrong, *inputs[at + 1 :]]}
            if isinstance(wrong, list):
                text = [getattr(item, "shape", item) for item in wrong]
            else:
                text = f"{list(wrong.shape)}={wrong.tolist() if wrong.size <= 8 else '...'}"
            yield [*earlier, step], f"{last['op']} with input {at} {text}"
    for name, (kind, is_list, value) in attrs.items():
        for wrong in _wrong_attr_values(kind, is_list, value):
            step = last | {"attrs": attrs | {name: (kind, is_list, wrong)}}
            yield [*earlier, step], f"{last['op']} with {name}={wrong}"
