"""Deep and long programs, on a thread with a small stack. Each runs in a process of its own."""

import contextlib
import os
import sys
import threading

import numpy as np
import pytest

import pytfc
from pytfc import ffi, lib, ops
from pytfc.errors import ResourceExhaustedError
from support import libraries, programs

DEEP, SMALL_STACK = 100_000, 128 << 10
IS_SMALL = not libraries.ON_WINDOWS  # There, a thread of Python has 2 MB whatever it asks for.


def long_chain():
    nodes = [
        f'node {{ name: "n{i + 1}" op: "Neg" input: "n{i}" attr {{ key: "T" value {{ type: 1 }} }} }}'
        for i in range(DEEP)
    ]
    first = 'node { name: "n0" op: "Placeholder" attr { key: "dtype" value { type: 1 } } }'
    graph = pytfc.Graph.from_graph_def("".join([*reversed(nodes), first]))
    y, x = ([(graph.operation(name).pointer, 0)] for name in (f"n{DEEP - 1}", "n0"))
    gradient = ffi.new("TF_Output *")
    with pytfc.Status() as status:
        lib.TF_AddGradients(graph.pointer, y, 1, x, 1, ffi.NULL, status.pointer, gradient)
        status.check()
    name = ffi.string(lib.TF_OperationName(gradient.oper)).decode()
    assert pytfc.Session(graph).run([f"n{DEEP}:0", f"{name}:0"], {"n0:0": 3.0}) == [3, -1]


def long_tape():
    y = x = pytfc.Variable(3.0)
    with pytfc.GradientTape() as tape:
        for _ in range(DEEP + 1):
            y = -y
    assert tape.gradient(y, x).item() == -1


def long_queue_of_ops():
    with pytfc.Context(asynchronous=True).as_default():
        y = pytfc.tensor(3.0)
        for _ in range(DEEP + 1):
            y = -y
        assert y.item() == -3


def long_loop():
    count = pytfc.function(
        lambda n: pytfc.while_loop(lambda i, s: i < n, lambda i, s: (i + 1, s + 2), (0, 0))[1]
    )
    assert count(pytfc.tensor(1_000_000)).item() == 2_000_000


def nested_values():
    value = ops.OptionalFromValue([pytfc.tensor(1.0)])
    for _ in range(DEEP):
        value = ops.OptionalFromValue([value])
    for walk in ops.ZerosLike, lambda value: ops.AddN([value, value]):
        with pytest.raises(ResourceExhaustedError, match="stack"):
            walk(value)


def nested_messages():
    from hardening import test_limits

    test_limits.test_nesting_of_messages()


def recursion():
    from hardening.test_limits import COUNTDOWN

    session = pytfc.Session(pytfc.Graph.from_graph_def(COUNTDOWN))
    assert session.run("result:0", {"n:0": 3}) == -1
    with pytest.raises(ResourceExhaustedError, match="stack" if IS_SMALL else "stack|1000"):
        session.run("result:0", {"n:0": 900 if IS_SMALL else 2**30})


def nested_calls():
    def function(i):
        body = f'node_def {{ name: "call" op: "f{i - 1}" input: "x" }} ret {{ key: "y" value: "call:y:0" }}'
        signature = f'name: "f{i}" input_arg {{ name: "x" type: 1 }} output_arg {{ name: "y" type: 1 }}'
        return (
            f"function {{ signature {{ {signature} }} " + (body if i else 'ret { key: "y" value: "x" }') + "}"
        )

    text = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: 1 } } }'
    text += f'node {{ name: "y" op: "f5000" input: "x" }} library {{ {"".join(map(function, range(5001)))} }}'
    graph = pytfc.Graph.from_graph_def(text)
    with pytest.raises(ResourceExhaustedError, match="stack") if IS_SMALL else contextlib.nullcontext():
        assert pytfc.Session(graph).run("y:0", {"x:0": 1.0}) == 1
    y, x = ([(graph.operation(name).pointer, 0)] for name in "yx")
    with pytfc.Status() as status, pytest.raises(pytfc.errors.Error, match="limit"):
        lib.TF_AddGradients(graph.pointer, y, 1, x, 1, ffi.NULL, status.pointer, ffi.new("TF_Output *"))
        status.check()


def kernels_with_large_frames():
    def ones(*shape, dtype=np.float32):
        return pytfc.tensor(np.ones(shape, dtype))

    with pytfc.Context(threads=1).as_default():
        assert (ones(900, 3, dtype=np.float16) + ones(3, dtype=np.float16)).numpy().min() == 2
        assert ops.Sum(ones(300, 300, 3), [0, 1]).numpy().min() == 90_000
        assert (ones(200, 200) @ ones(200, 200)).numpy().min() == 200
    with (graph := pytfc.Graph()).as_default():
        x = ops.Placeholder(dtype=pytfc.float32)
        y = ops.Conv2D(x, np.ones((3, 3, 64, 64), np.float32), strides=[1] * 4, padding="VALID")
    for side in 9, 58:
        result = pytfc.Session(graph, threads=1).run(y, {x: np.ones((1, side, side, 64), np.float32)})
        np.testing.assert_allclose(result, 9 * 64, rtol=1e-4)


def whole_model():
    with pytfc.load(programs.DIGITS) as model:
        inputs = model.signature.inputs.items()
        assert model({key: np.ones([size or 1 for size in spec.shape]) for key, spec in inputs})


CASES = [
    long_chain,
    long_tape,
    long_queue_of_ops,
    long_loop,
    nested_values,
    nested_messages,
    recursion,
    nested_calls,
    kernels_with_large_frames,
    whole_model,
]


@libraries.unsanitized
@pytest.mark.parametrize("case", CASES)
def test_on_a_small_stack(case):
    root = libraries.ROOT
    assert (
        programs.run(
            sys.executable, __file__, case.__name__, env={"PYTHONPATH": f"{root}{os.pathsep}{root}/tests"}
        )
        == "done\n"
    )


if __name__ == "__main__":
    threading.stack_size(SMALL_STACK)
    threading.Thread(target=lambda: print(globals()[sys.argv[1]]() or "done")).start()
