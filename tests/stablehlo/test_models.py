"""SavedModels from JAX and Keras on JAX: loaded, differentiated, and used from C and the command line."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytfc
from stablehlo.modules import assert_same
from support import libraries, programs
from support.plans import outline


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("jax")
    programs.run(sys.executable, Path(__file__).with_name("exports.py"), path, env={"LD_PRELOAD": ""})
    return path


def answers(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def command(*arguments):
    return programs.run(sys.executable, "-m", "pytfc", *arguments, cwd=libraries.ROOT)


@pytest.mark.parametrize("name", ["mobilenet", "recurrent", "attention", "without_gradient", "callback"])
def test_answers(folder, name):
    model = pytfc.load(folder / name)
    for x, expected in answers(folder, name):
        assert_same(model(x).values(), expected, 1e-4)
        assert_same([y.numpy() for y in model(pytfc.tensor(x)).values()], expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("mobilenet", "conv{mul add relu6} " * 27),
        (
            "recurrent",
            "scan{contract{add add} fused{sigmoid mul sigmoid tanh mul add} fused{sigmoid tanh mul}}",
        ),
        (
            "attention",
            "attention{mul less_equal select}{} contract{add add} norm{mul add} contract{add gelu}",
        ),
    ],
    ids=["mobilenet", "recurrent", "attention"],
)
def test_keras_layers_are_fused(folder, name, fused):
    assert fused in outline(command("show", folder / name, "--plan"))


def gradients(model, x):
    x = pytfc.tensor(x)
    with pytfc.GradientTape() as tape:
        tape.watch(x)
        y = model(x)["y"]
    return [part.numpy() for part in tape.gradient(y, [*model.trainable_variables, x])]


def test_a_saved_gradient_is_used(folder):
    x, expected = answers(folder, "with_gradient")
    assert_same(gradients(pytfc.load(folder / "with_gradient"), x), expected)


def test_without_a_gradient_the_error_says_so(folder):
    x, _ = answers(folder, "with_gradient")
    with pytest.raises(pytfc.errors.NotFoundError, match="with_gradient"):
        gradients(pytfc.load(folder / "without_gradient"), x)


def test_from_c(folder, tmp_path):
    (x, expected), _ = answers(folder, "without_gradient")
    x.tofile(tmp_path / "x")
    program = programs.compiled(libraries.ROOT / "examples/c/run_model.c", tmp_path)
    assert f"{expected[0, 0]:.3f}"[:-1] in programs.run(program, folder / "without_gradient", tmp_path / "x")


@libraries.unsanitized
def test_any_allocation_may_fail(folder, tmp_path):
    program = programs.compiled(
        libraries.ROOT / "tests/saved_models/allocation_faults.c", tmp_path, "-fno-builtin"
    )
    assert int(programs.run(program, folder / "recurrent", "serving_default", "97").split()[0]) > 100


def test_commands(folder):
    assert "XlaCallModule" in command("show", folder / "attention")
    assert "ok, all" in command("check", folder / "attention")
    assert "attention" in command("bench", folder / "attention", "--seconds", "0")
    assert "digraph" in command("show", folder / "attention", "--dot", "--plan")


def test_check_reads_the_module(folder, tmp_path):
    graph = shutil.copytree(folder / "without_gradient", tmp_path / "model") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"tanh_v2", b"tanh_v9"))
    done = subprocess.run(
        [sys.executable, "-m", "pytfc", "check", graph.parent], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "vhlo.tanh_v9 is not supported" in done.stdout
