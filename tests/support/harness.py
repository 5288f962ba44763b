"""Differential tests of ops: the same inputs go to our library and to stock's, in separate processes.

    for dtype in dtypes("AddV2"):
        check("AddV2", rand(dtype, 2, 3), rand(dtype, 3))   # Both succeed, with the same results.
    check("Sum", x, [0, 1], keep_dims=True, tol=4)          # Attrs are keywords.
    refuse("AddV2", rand(f32, 2), rand(f32, 3))             # Both fail, with the same code.
    agree("Div", x, y)                                      # Whichever stock does.

An input is an array, a Python value (typed by the signature), a list of these, or an earlier op's output:

    v = Op("VarHandleOp", dtype=f32, shape=[2], shared_name="test_read")
    check_steps(Op("AssignVariableOp", v, x), Op("ReadVariableOp", v, dtype=f32))

Ops run once each, in the order they were made, and all their results are compared. `op[1]` is another
output. Steps with reference inputs run in a session, and all others eagerly.

Integers and strings must be equal. Floats must have NaN, infinities and the signs of zeros in the same
places, and satisfy |ours - stock| <= tol * UNIT[dtype] * (|stock| + floor). `tol` and `floor` default to 1;
`tol=0` asks for equality, and `floor=0` for a purely relative bound. `zero_signs=False` lets -0 pass for 0.
Our static shapes must fit the real ones, however much is declared of the inputs; with $PYTFC_SHARP_SHAPES
set they must also say all that stock's say. support/refusals.py holds a graph's refusals against stock's.
"""

import collections
import functools
import itertools
import os

import numpy as np

from support import processes, refusals
from support.mutations import is_small, mutated
from support.signatures import (
    BY_CODE,
    CODES,
    NAMED,
    bf16,
    c64,
    c128,
    f16,
    f32,
    f64,
    resource,
    signature,
    variant,
)
from support.values import is_inexact, rng, tensor

UNIT = {f16: 2e-3, bf16: 1.6e-2, f32: 2e-6, c64: 2e-6, f64: 1e-14, c128: 1e-14}

# While a test runs, this is a list, so that the test reports all its differences. Otherwise each raises.
differences = None
_refusal_checks = collections.Counter()
_mutation_rng = np.random.default_rng(int(os.environ.get("PYTFC_MUTATION_SEED", "0")))


@functools.cache
def dtypes(op, attr=None):
    """Every type that stock's CPU kernels take for the attr ("T", or else "dtype"), but for handles."""
    attrs = signature(op).attrs
    attr = attr or ("T" if "T" in attrs else "dtype")
    kernels = processes.cpu_kernels(processes.stock(), op)
    codes = {code for _, constraints in kernels for code in constraints.get(attr, BY_CODE)}
    allowed = attrs[attr].allowed_types or NAMED.values()
    served = [dtype for dtype in allowed if CODES[dtype] in codes and dtype not in (resource, variant)]
    assert served, f"stock has no CPU kernel for {op}"
    return served


class Output:
    def __init__(self, op, index):
        self.op, self.index, self.dtype = op, index, op.outputs[index]


class Op:
    _serial = itertools.count()

    def __init__(self, name, /, *inputs, **attrs):
        self.name, self.attrs, self.serial, self.signature = name, attrs, next(self._serial), signature(name)
        given = list(zip(self.signature.inputs, inputs, strict=True))
        for arg, value in given:
            if hasattr(value, "dtype") and arg.type in self.signature.attrs and not self._is_list(arg):
                attrs.setdefault(
                    arg.type, tensor(value).dtype if isinstance(value, np.ndarray) else value.dtype
                )
        self.inputs = [self._input(arg, value) for arg, value in given]
        self.outputs = [dtype for arg in self.signature.outputs for dtype in self._output_types(arg)]

    @property
    def dtype(self):
        return self.outputs[0]

    def __getitem__(self, index):
        return Output(self, index)

    def _is_list(self, arg):
        return arg.number or (arg.type in self.signature.attrs and self.signature.attrs[arg.type].is_list)

    def _tensor(self, value, dtype):
        if isinstance(value, (Op, Output)):
            return value[0] if isinstance(value, Op) else value
        return tensor(value, None if isinstance(value, (np.ndarray, np.generic)) else dtype)

    def _input(self, arg, value):
        if self._is_list(arg) and not arg.number:
            tensors = [self._tensor(item, None) for item in value]
            self.attrs.setdefault(arg.type, [item.dtype for item in tensors])
            return tensors
        dtype = NAMED.get(arg.type, self.attrs.get(arg.type))
        tensors = [self._tensor(item, dtype) for item in (value if arg.number else [value])]
        if tensors and dtype is None:
            self.attrs[arg.type] = tensors[0].dtype
        if arg.number:
            self.attrs.setdefault(arg.number, len(tensors))
        return tensors if arg.number else tensors[0]

    def _output_types(self, arg):
        dtype = NAMED.get(arg.type, self.attrs.get(arg.type))
        if dtype is None:
            default = self.signature.attrs[arg.type].default
            assert default, f"{self.name} needs attr {arg.type}"
            dtype = [] if default == "[]" else NAMED[default.removeprefix("DT_").lower()]
        if isinstance(dtype, (list, tuple)):
            return dtype
        return [dtype] * (int(self.attrs.get(arg.number, 1)) if arg.number else 1)

    def sources(self):
        flat = [item for value in self.inputs for item in (value if isinstance(value, list) else [value])]
        return [item.op for item in flat if isinstance(item, Output)]

    def encode(self, order):
        def source(value):
            if isinstance(value, list):
                return [*map(source, value)]
            return (order.index(value.op), value.index) if isinstance(value, Output) else value

        attrs = {}
        for name, value in self.attrs.items():
            kind, is_list = self.signature.attrs[name][:2]
            attrs[name] = kind, is_list, [*map(_ENCODERS[kind], value)] if is_list else _ENCODERS[kind](value)
        return {"op": self.name, "inputs": source(self.inputs), "attrs": attrs, "outputs": self.outputs}

    def __repr__(self):
        attrs = [f"{name}={_describe(value)}" for name, value in self.attrs.items()]
        return f"{self.name}({', '.join([*map(_describe, self.inputs), *attrs])})"


_ENCODERS = {
    "string": lambda text: text.encode() if isinstance(text, str) else text,
    "int": int,
    "float": float,
    "bool": bool,
    "type": lambda dtype: CODES[np.dtype(dtype)],
    "shape": lambda dims: None if dims is None else [-1 if dim is None else int(dim) for dim in dims],
    "tensor": tensor,
}


def _describe(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}" + (f"={value.tolist()}"[:120] if value.size <= 8 else "")
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_describe, value))}]"
    return f"{value.op.name}:{value.index}" if isinstance(value, Output) else str(value)


def report(text):
    if differences is None:
        raise AssertionError(text)
    differences.append(text)


def difference(ours, stock, tol=1, floor=1, zero_signs=True):
    """How two arrays differ, or None."""
    if ours.dtype != stock.dtype or ours.shape != stock.shape:
        return f"ours is {_describe(ours)}, and stock's {_describe(stock)}"
    if is_inexact(ours.dtype):
        wide = c128 if ours.dtype.kind == "c" else f64
        with np.errstate(all="ignore"):
            a, b = ours.astype(wide), stock.astype(wide)
            close = np.isfinite(b) & (abs(a - b) <= tol * UNIT[ours.dtype] * (abs(b) + floor))
        same = close | (a == b) | (np.isnan(a) & np.isnan(b))
        if zero_signs and wide == f64:
            same &= (a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b))
    else:
        same = np.asarray(ours == stock)
    wrong = [tuple(map(int, at)) for at in np.argwhere(~same)[:4]]
    places = "; ".join(f"at {list(at)} ours {ours[at]!s:.80}, stock {stock[at]!s:.80}" for at in wrong)
    return f"{(~same).sum()} of {same.size} differ: {places}" if wrong else None


def _says_no_more(loose, sharp):
    return loose is None or (
        sharp is not None
        and len(loose) == len(sharp)
        and all(a in (-1, b) for a, b in zip(loose, sharp, strict=True))
    )


def _check_static_shapes(order, steps, results):
    seed = int(rng.integers(1 << 31))
    ways = processes.ours().ask("static_shapes", steps, seed)
    if isinstance(ways, str):
        return report(f"{order[-1]}: in a graph, {ways}")
    stock_ways = (
        processes.stock().ask("static_shapes", steps, seed) if os.environ.get("PYTFC_SHARP_SHAPES") else ""
    )
    for way, shapes in ways.items():
        if isinstance(shapes, tuple):
            theirs = processes.stock().ask("static_shapes", steps, seed)
            if not isinstance(theirs, str) and isinstance(theirs[way], tuple):
                continue  # Stock too runs it only eagerly.
            return report(f"{order[-1]}: with {way} inputs, building the graph gave {shapes}")
        for index, op in enumerate(order):
            real = [list(array.shape) for array in results[index]]
            if len(real) == len(shapes[index]) and not all(map(_says_no_more, shapes[index], real)):
                return report(f"{op}: with {way} inputs, the static shapes are {shapes[index]}, not {real}")
            theirs = None if isinstance(stock_ways, str) else stock_ways[way]
            if isinstance(theirs, list) and not all(map(_says_no_more, theirs[index], shapes[index])):
                return report(f"{op}: with {way} inputs, we infer {shapes[index]}, and stock {theirs[index]}")
    return None


def program(ops):
    found, pending = set(), list(ops)
    while pending:
        found.add(pending[-1])
        pending += [op for op in pending.pop().sources() if op not in found]
    order = sorted(found, key=lambda op: op.serial)
    has_refs = any(arg.is_ref for op in order for arg in op.signature.inputs)
    return order, [op.encode(order) for op in order], "run_in_session" if has_refs else "run_eagerly"


def _try_mutations(order, steps, method):
    for _ in range(int(os.environ.get("PYTFC_MUTATIONS", "0"))):
        if mutation := mutated(steps, _mutation_rng):
            for request in [(method, mutation[0]), ("static_shapes", mutation[0], 0x2B5A6D)]:
                if isinstance(reply := processes.ours().ask(*request), str):
                    report(f"{mutation[1]}: {reply}, in {request[0]} of {order[-1]}")


def _check_refusals(steps, is_valid):
    """Each test does this for its first valid case of an op, and for its first few invalid ones."""
    key = os.environ.get("PYTEST_CURRENT_TEST", "").partition("[")[0], steps[-1]["op"], is_valid
    if _refusal_checks[key] < (1 if is_valid else 4) and is_small(steps):
        _refusal_checks[key] += 1
        for text in refusals.differences(steps, is_valid):
            report(text)


def _compare(ops, stock_fails, **bounds):
    order, steps, method = program(ops)
    workers = processes.ours(), processes.stock()
    for worker in workers:
        worker.send(method, steps)
    ours, stock = (worker.receive() for worker in workers)
    if isinstance(ours, str):
        return report(f"{order[-1]}: {ours}")
    failures = (
        [stock] if isinstance(stock, str) else [result for result in stock if isinstance(result, tuple)]
    )
    if stock_fails is not None and stock_fails != bool(failures):
        return report(f"{order[-1]}: the case is wrong, since stock gives {failures or _describe(stock[-1])}")
    succeeded = all(isinstance(result, list) for result in ours)
    _check_refusals(steps, is_valid=not failures)
    if isinstance(stock, str):
        return report(f"{order[-1]}: stock crashes, and ours gives no error") if succeeded else None
    for op, mine, theirs in zip(order, ours, stock, strict=True):
        if isinstance(mine, list) and isinstance(theirs, list):
            for index, pair in enumerate(zip(mine, theirs, strict=True)):
                if text := difference(*pair, **bounds):
                    return report(f"{op}: output {index}: {text}")
        elif type(mine) is not type(theirs) or mine[0] != theirs[0]:
            return report(f"{op}: ours gives {_describe(mine):.250}, and stock {_describe(theirs):.250}")
    if succeeded:
        _check_static_shapes(order, steps, ours)
        _try_mutations(order, steps, method)
    return ours[-1]


def check_steps(*ops, **bounds):
    """Every step succeeds on both."""
    return _compare(ops, False, **bounds)


def refuse_steps(*ops, **bounds):
    """Some step fails on stock, and each step does the same on ours."""
    return _compare(ops, True, **bounds)


def agree_steps(*ops, **bounds):
    return _compare(ops, None, **bounds)


def _one_op(compare):
    def run(name, /, *inputs, **attrs):
        bounds = {key: attrs.pop(key) for key in ("tol", "floor", "zero_signs") if key in attrs}
        return compare(Op(name, *inputs, **attrs), **bounds)

    return run


check, refuse, agree = map(_one_op, (check_steps, refuse_steps, agree_steps))


def _alone(worker, ops):
    _, steps, method = program(ops)
    results = worker.ask(method, steps)
    assert not isinstance(results, str), f"{ops[-1]}: {results}"
    return results[-1]


def on_ours(*ops):
    """The last step's arrays, or its (code, message): for deliberate differences and unseeded ops."""
    return _alone(processes.ours(), ops)


def check_as_model(op, **bounds):
    """Stock's eager result, from our session. Identity steps are fed, and other arrays are constants."""
    result = processes.ours().ask("run_as_model", program([op])[1])
    if text := result if isinstance(result, str) else difference(result, on_stock(op)[0], **bounds):
        report(f"{', '.join(map(str, program([op])[0]))}: {text}")


def seconds_on(worker, *ops, within):
    """The last step's shortest time, for benchmarks; or else what went wrong."""
    return worker.ask("time_last_step", program(ops)[1], within)


def check_against(expected, *ops, **bounds):
    """Ours gives these arrays from the last step: for what stock's CPU kernels lack."""
    results = on_ours(*ops)
    if not isinstance(results, list):
        return report(f"{ops[-1]}: ours gives {results}")
    for index, pair in enumerate(zip(results, expected, strict=True)):
        if text := difference(*pair, **bounds):
            return report(f"{ops[-1]}: output {index}: {text}")
    return results


def on_stock(*ops):
    """The same from stock: for making inputs, such as encoded files."""
    return _alone(processes.stock(), ops)
