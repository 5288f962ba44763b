"""Ops and graph optimizers written in Python."""

import gc
import os
import traceback
import weakref

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support import libraries
from support.programs import python, run


@pytfc.numpy_op(
    "ScaledRows",
    inputs=["x: T"],
    outputs=["sums: T"],
    attrs=["T: {float, int32}", "scale: int = 2"],
    shapes=lambda x: [x and x[:-1]],
)
def scaled_rows(x, scale):
    if scale < 0:
        raise LookupError("negative")
    return x.sum(axis=-1) * scale


@pytfc.numpy_op(
    "Labelled", inputs=["parts: N * string"], outputs=["copies: N * string", "count: int64"], attrs=["N: int"]
)
def labelled(parts):
    return [part + b"!" for part in parts], len(parts)


@pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])
def test_a_numpy_function_is_an_op(mode):
    assert mode(lambda x: scaled_rows(x) + ops.ScaledRows(x, scale=10))(
        np.ones((2, 3), np.int32)
    ).tolist() == [36, 36]
    copies, count = mode(lambda x: labelled([x, "b"]))(pytfc.tensor(["a"]))
    assert ([copy.tolist() for copy in copies], count.item()) == ([[b"a!"], b"b!"], 2)
    with pytest.raises(LookupError, match="negative") as caught:
        mode(lambda x: scaled_rows(x, -1))(pytfc.tensor([1.0]))
    assert traceback.extract_tb(caught.tb)[-1].name == "scaled_rows"


def test_it_can_have_a_custom_gradient():
    x = pytfc.Variable([1.0, 2.0])
    with_gradient = pytfc.custom_gradient(lambda x: (scaled_rows(x), lambda dy: ops.Fill([2], 2 * dy)))
    with pytfc.GradientTape(persistent=True) as tape:
        results = with_gradient(x), pytfc.function(with_gradient)(x)
        without = scaled_rows(x)
    assert [tape.gradient(result, x).tolist() for result in results] == [[2, 2]] * 2
    with pytest.raises(errors.NotFoundError, match="ScaledRows"):
        tape.gradient(without, x)


def test_its_shapes_are_inferred():
    with pytfc.Graph():
        shapes = [scaled_rows(ops.Placeholder(dtype="float32", shape=s)).shape for s in ([None, 5, 3], None)]
    assert (shapes, "ScaledRows" in dir(ops)) == ([(None, 5), None], True)


def test_a_faulty_function_gives_an_error():
    def define(name, function):
        return pytfc.numpy_op(name, inputs=["x: int32"], outputs=["a: int32", "b: int32"])(function)

    with pytest.raises(ValueError, match="gave 1 arrays, not 2"):
        define("TooFew", lambda x: [x])(1)
    with pytest.raises(TypeError, match=r"0\.5 to int32"):
        define("WrongType", lambda x: (x, x / 2))(1)
    with pytest.raises(ValueError, match="read-only"):
        define("Writer", lambda x: x.fill(0))([1])
    with pytest.raises(errors.AlreadyExistsError):
        define("MatMul", lambda x: x)
    with pytest.raises(errors.InvalidArgumentError, match="whole"):
        pytfc.numpy_op("BadSpec", inputs=["x: whole"], outputs=[])(print)


class NegToAbs(pytfc.GraphOptimizer):
    fusion = False

    def optimize(self, item):
        self.item = item
        return item.graph_def.replace(b"\x12\x03Neg", b"\x12\x03Abs")


def run_negation(**options):
    with pytfc.Graph() as graph, pytfc.Session(graph, **options) as session:
        y = ops.Placeholder(dtype="int32", name="x")
        for _ in range(3):  # A graph of fewer than four nodes is not optimized.
            y = ops.Neg(y, name="y")
        return session.run(y, {"x": 2})


def test_an_optimizer_rewrites_graphs_until_it_is_closed():
    alive = weakref.ref(NegToAbs().register())
    gc.collect()
    with alive() as optimizer:
        assert run_negation() == 2
        assert (optimizer.item.fetches, sorted(optimizer.item.nodes_to_preserve)) == (["y_2:0"], ["x", "y_2"])
        assert pytfc.function(lambda x: -(-(-x)))(pytfc.tensor(2)).item() == 2  # noqa: B002
    del optimizer
    assert (run_negation(), alive()) == (-2, None)


def test_a_failing_optimizer_is_skipped_unless_told_otherwise():
    class Failing(pytfc.GraphOptimizer):
        def optimize(self, item):
            raise LookupError("mine")

    with Failing().register(), pytest.warns(RuntimeWarning, match="mine"):
        assert run_negation() == -2
        with pytest.raises(LookupError, match="mine"):
            run_negation(fail_on_optimizer_errors=True)


LIBRARY = """
#include <tensorflow/c/kernels.h>
#include <tensorflow/c/ops.h>
static void pass_on(void *kernel, TF_OpKernelContext *context) {
  TF_Tensor *input;
  TF_GetInput(context, 0, &input, NULL);
  TF_SetOutput(context, 0, input, NULL);
  TF_DeleteTensor(input);
}
ENTRY(void) {
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder(NAME);
  TF_OpDefinitionBuilderAddInput(op, "x: int32");
  TF_OpDefinitionBuilderAddOutput(op, "y: int32");
  TF_RegisterOpDefinition(op, NULL);
  TF_RegisterKernelBuilder(NAME, TF_NewKernelBuilder(NAME, "CPU", NULL, pass_on, NULL), NULL);
}
"""


@pytest.mark.parametrize(
    ("load", "entry"),
    [
        ("load_op_library", "__attribute__((constructor)) static void start"),
        ("load_pluggable_library", "void TF_InitKernel"),
    ],
)
def test_a_shared_library_adds_its_ops(tmp_path, our_library, load, entry):
    name = load.title().replace("_", "")
    (tmp_path / "plugin.c").write_text(f'#define NAME "{name}"\n#define ENTRY {entry}\n{LIBRARY}')
    linked = our_library.with_suffix(".lib") if libraries.ON_WINDOWS else our_library
    run(
        os.environ.get("CC", "cc"),
        f"-I{libraries.INCLUDE}",
        "-shared",
        "-fPIC",
        "-oplugin.so",
        "plugin.c",
        linked,
        cwd=tmp_path,
    )
    # In a process of its own, since plugins are refused once another test has imported stock TensorFlow.
    script = f"""
        import os, sys, pytest, pytfc
        os.chdir(sys.argv[1])
        print(*pytfc.{load}("plugin.so"), pytfc.ops.{name}(7).item())
        with pytest.raises(pytfc.errors.Error, match="TF_InitPlugin"):
            pytfc.load_file_system("plugin.so")
        with pytest.raises(pytfc.errors.NotFoundError, match="absent"):
            pytfc.{load}("absent.so")"""
    assert python(script, tmp_path) == f"{name} 7\n"


def test_a_numpy_op_runs_on_every_call_by_default():
    calls = []

    @pytfc.numpy_op("CountCalls", inputs=["x: int64"], outputs=["y: int64"])
    def count_calls(x):
        calls.append(x)
        return x + len(calls)

    traced = pytfc.function(lambda: count_calls(np.int64(0)))
    assert [traced().item() for _ in range(3)] == [1, 2, 3]
