"""No order of closing or collecting objects, on any thread or at exit, crashes or leaks."""

import concurrent.futures
import contextlib
import gc
import itertools
import pickle
import random

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from python.memory import aligned
from support.programs import DIGITS, python

SERIAL = itertools.count()


def new_graph():
    graph = pytfc.Graph()
    with graph.as_default():
        ops.Neg(ops.Placeholder(dtype="float32", shape=None, name="x"), name="y")
    return graph


def new_function(graph):
    return pytfc.Function(graph, f"Negate{next(SERIAL)}", [graph.output("x")], [graph.output("y")])


def new_variable(context):
    with context.as_default():
        return pytfc.Variable(np.ones(5000, np.float32))


def negates(result):
    assert (np.asarray(result) == -1).all()


def call_under(manager, function, handle):
    with manager.as_default():
        negates(function(handle))


# Each step names the kinds of object that it takes, and gives a new object or nothing.
STEPS = [
    ("", pytfc.Context),
    ("", lambda: pytfc.Context(asynchronous=True)),
    ("", pytfc.Executor),
    ("", pytfc.CancellationManager),
    ("", lambda: pytfc.Status(3, "long" * 5000)),
    ("", lambda: pytfc.Buffer(bytes(20000))),
    ("", lambda: pytfc.Tensor(aligned(np.ones(5000, np.float32)))),
    ("", lambda: pytfc.CheckpointReader(DIGITS)),
    ("", lambda: pytfc.load(DIGITS)),
    ("", new_graph),
    ("Graph", pytfc.Session),
    ("Graph", new_function),
    ("Graph", lambda graph: graph.output("y")),
    ("Context", new_variable),
    ("Context Tensor", lambda context, tensor: pytfc.tensor(tensor, copy=False, context=context)),
    ("Context Executor", lambda context, executor: setattr(context, "executor", executor)),
    ("Context", lambda context: context.executor),
    ("Output", lambda output: output.operation.inputs[0].shape),
    ("Session", lambda session: negates(session.run("y", {"x": 1}))),
    ("Session", lambda session: session.partial_run("y", ["x"])),
    ("TensorHandle", lambda handle: handle * handle),
    ("TensorHandle", lambda handle: handle.copy_sharing_tensor()),
    ("TensorHandle", lambda handle: handle.resolve()),
    ("TensorHandle", lambda handle: handle.numpy()),
    ("ndarray", lambda array: negates(-array)),
    ("Function TensorHandle", lambda function, handle: negates(function(handle))),
    ("CancellationManager Function TensorHandle", call_under),
    ("Variable TensorHandle", lambda variable, handle: variable.assign(handle).read()),
    ("CheckpointReader", lambda reader: dict(reader)),
    ("Model", lambda model: model(np.ones((1, 16, 16, 1)))),
]


def take_steps(objects, seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        kinds, step = chance.choice(STEPS)
        known = list(objects.values())
        choices = [[o for o in known if type(o).__name__ == kind] for kind in kinds.split()]
        # Closing a context, a manager or a session cancels its work.
        with contextlib.suppress(errors.CancelledError, errors.FailedPreconditionError):
            if all(choices):
                objects[chance.randrange(60)] = step(*map(chance.choice, choices))
        victim, fate = objects.get(chance.randrange(60)), chance.random()
        if fate < 0.1 and hasattr(victim, "close"):
            victim.close()
        elif fate < 0.2:
            cycle = [objects.pop(chance.randrange(60), None)]
            cycle.append(cycle)
        elif fate < 0.25:
            gc.collect(1)


def play(seed, threads, count=1500):
    objects = {}
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda index: take_steps(objects, seed * 10 + index, count // threads), range(threads)))
    return objects


def in_own_process(statements):
    # glibc then fills what is freed, so that a use after free gives a wrong answer or a crash.
    settings = {
        "MALLOC_PERTURB_": "165",
        "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
        "PYTHONPATH": "tests",
    }
    prelude = "import os; os.dup2(1, 2); from python.test_ownership import *; from python.memory import *"
    return python(f"{prelude}\n{statements}", env=settings)


@pytest.mark.parametrize("threads", [1, 4])
def test_any_order_is_safe_and_frees_everything(threads):
    rounds = in_own_process(f"for seed in range(8): play(seed, {threads}); print(allocated_bytes())").split()
    # The first rounds fill caches. The others make some 250 objects of each kind.
    assert int(rounds[-1]) - int(rounds[2]) < 40_000


def test_exit_with_everything_open_and_threads_at_work():
    script = """import threading
left = play(0, 1)
threading.Thread(target=take_steps, args=(left, 1, 10**9), daemon=True).start()
play(2, 1, 200)"""
    assert in_own_process(script) == ""


def test_a_finalizer_may_use_what_its_cycle_holds():
    script = """class Holder:
    def __del__(self): print(self.handle.tolist())
handle = pytfc.tensor([1, 2])
holder = Holder()
holder.handle, holder.me = handle, holder
del handle, holder
gc.collect()"""
    assert in_own_process(script) == "[1, 2]\n"


USES = {
    pytfc.Status: lambda status: status.code,
    pytfc.Buffer: bytes,
    pytfc.Context: lambda context: context.devices,
    pytfc.Executor: lambda executor: executor.wait(),
    pytfc.CancellationManager: lambda manager: manager.cancel(),
    new_graph: lambda graph: graph.operations,
    lambda: pytfc.Tensor(1): np.asarray,
    lambda: pytfc.tensor(1): lambda handle: -handle,
    lambda: pytfc.Variable(1): lambda variable: variable + 1,
    lambda: pytfc.Session(new_graph()): lambda session: session.run("y", {"x": 1}),
    lambda: new_function(new_graph()): lambda function: function(1.0),
    lambda: pytfc.CheckpointReader(DIGITS): list,
    lambda: pytfc.load(DIGITS): lambda model: model(np.ones((1, 16, 16, 1))),
}


@pytest.mark.parametrize("make", USES, ids=range(len(USES)))
def test_use_after_close_raises(make):
    with make() as owner:
        USES[make](owner)
    owner.close()
    assert owner.closed
    assert repr(owner)
    with pytest.raises(errors.ClosedError):
        USES[make](owner)


def test_a_pointer_is_never_copied():
    with pytest.raises(TypeError, match="Graph"):
        pickle.dumps(pytfc.Graph())
