"""The example plugins, compiled against stock's headers and libraries. The same binaries run on both."""

from pathlib import Path

import pytest

from support import libraries
from support.programs import DIGITS, config, python, run

SOURCES = libraries.ROOT / "examples/plugins"
PLUGINS = ["box_files", "logging_device", "relu6_optimizer", "scale_op"]
MODEL = f"box:///{DIGITS.name}"
BOX = {"BOX_ROOT": str(DIGITS.parent)}
OUTPUT = f"the square of 2 * 5, capped at 6: 36\nloaded {MODEL}\nexecuting ScaleBy\n3 * 7: 21\n"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Some of stock's headers are valid only as C++."""
    folder, stock = tmp_path_factory.mktemp("plugins"), libraries.stock_folder()
    flags = ["-isystem", stock / "include", f"-L{stock}", "-Wl,--allow-shlib-undefined"]
    linked = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    for name in [*PLUGINS, "use_plugins"]:
        kind = ["-shared", "-fPIC", "-o", f"{name}.so"] if name in PLUGINS else ["-o", name]
        run("c++", "-std=c++17", SOURCES / f"{name}.c", *flags, *linked, *kind, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def libdir():
    return libraries.our_library().parent


def test_on_stock(built):
    env = {**BOX, "LD_LIBRARY_PATH": str(libraries.stock_folder())}
    assert run(built / "use_plugins", built, MODEL, env=env) == OUTPUT


def test_the_same_binaries_on_ours(built, libdir):
    assert run(built / "use_plugins", built, MODEL, env={**BOX, "LD_LIBRARY_PATH": str(libdir)}) == OUTPUT


def under_the_leak_checker(source, program):
    run("cc", *STRICT, "-fsanitize=address", source, *config("--cflags", "--libs"), "-pthread", "-o", program)
    return program


@libraries.unsanitized
def test_as_c_against_our_headers_nothing_leaks(tmp_path):
    for name in PLUGINS:
        arguments = SOURCES / f"{name}.c", *config("--cflags"), "-o", tmp_path / f"{name}.so"
        run("cc", *STRICT, "-shared", "-fPIC", *arguments)
    program = under_the_leak_checker(SOURCES / "use_plugins.c", tmp_path / "program")
    assert run(program, tmp_path, MODEL, env=BOX) == OUTPUT


@libraries.unsanitized
def test_the_extensions_release_everything_once(tmp_path):
    program = under_the_leak_checker(Path(__file__).with_name("ownership.c"), tmp_path / "program")
    assert run(program) == "done\n"


def test_from_python_without_a_library_path(built):
    source = """
        import sys
        import numpy as np
        import pytfc

        folder, url, local = sys.argv[1:]
        assert pytfc.load_pluggable_library(f"{folder}/scale_op.so") == ["ScaleBy"]
        pytfc.load_file_system(f"{folder}/box_files.so")
        image = np.ones((1, 16, 16, 1), np.float32)
        np.testing.assert_equal(pytfc.load(url)(image), pytfc.load(local)(image))

        pytfc.load_pluggable_library(f"{folder}/relu6_optimizer.so")
        capped = pytfc.function(lambda x: pytfc.ops.Relu(pytfc.ops.ScaleBy(x)) + 1)
        print(capped(pytfc.tensor(5.0)).item(), flush=True)

        ffi, lib, status = pytfc.ffi, pytfc.lib, pytfc.Status()
        library = lib.TF_LoadSharedLibrary(f"{folder}/logging_device.so".encode(), status.pointer)
        symbol = lib.TF_GetSymbolFromLibrary(library, b"register_logging_device", status.pointer)
        name = "/job:localhost/replica:0/task:0/device:LOGGER:0"
        register = ffi.cast("void (*)(TFE_Context *, char *, TF_Status *)", symbol)
        register(pytfc.default_context().pointer, name.encode(), status.pointer)
        status.check()
        with pytfc.device("LOGGER:0"):
            print(pytfc.ops.Neg(1.0).item())
    """
    output = python(source, built, MODEL, DIGITS, env={**BOX, "LD_LIBRARY_PATH": ""})
    assert output == "7.0\nexecuting Neg\n-1.0\n"


@pytest.mark.parametrize("linked", [True, False])
def test_a_plugin_finds_the_library_in_python_and_loads_no_stub_unasked(tmp_path, linked):
    flags = config("--cflags", "--libs") if linked else config("--cflags")
    run("cc", "-shared", "-fPIC", SOURCES / "scale_op.c", *flags, "-o", tmp_path / "plugin.so")
    source = """
        import sys, pytfc
        pytfc.load_pluggable_library(sys.argv[1])
        print(pytfc.ops.ScaleBy(2.0).item(), "libtensorflow_framework" in open("/proc/self/maps").read())
    """
    assert python(source, tmp_path / "plugin.so") == "4.0 False\n"


def test_a_plugin_is_refused_when_stock_holds_its_names(built):
    source = """
        import ctypes, sys, pytfc
        ctypes.CDLL(sys.argv[1])
        try:
            pytfc.load_pluggable_library(sys.argv[2])
        except pytfc.errors.FailedPreconditionError as error:
            print(error)
    """
    assert "another TensorFlow" in python(source, libraries.stock_library(), built / "scale_op.so")
