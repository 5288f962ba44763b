"""Programs find the library under each of stock's names, and it lives beside stock in one process."""

import re
import shutil
from pathlib import Path

import pytest

from support import libraries
from support.programs import config, python, run

VERSION_PROGRAM = """
#include <stdio.h>
#include <tensorflow/c/c_api.h>
int main(void) { return puts(TF_Version()) < 0; }
"""
NAMES = ["libtensorflow.so.2", "libtensorflow_cc.so.2", "libtensorflow_framework.so.2"]


@pytest.fixture(scope="module")
def libdir():
    return Path(*config("--libdir"))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "app.c").write_text(VERSION_PROGRAM)
    return tmp_path / "app.c"


def dynamic_section(path):
    return run("readelf", "--dynamic", path, env={"LC_ALL": "C"})


def test_config_gives_a_program_that_runs_as_it_is(source, tmp_path):
    run("cc", source, *config("--cflags", "--libs"), "-o", tmp_path / "app")
    assert run(tmp_path / "app").startswith("2.21.0+pytfc.")


@pytest.mark.parametrize("name", ["tensorflow", "tensorflow_cc", "tensorflow_framework"])
def test_each_name_links(source, tmp_path, libdir, name):
    run("cc", source, *config("--cflags"), f"-L{libdir}", f"-l{name}", "-o", tmp_path / "app")
    assert "pytfc" in run(tmp_path / "app", env={"LD_LIBRARY_PATH": str(libdir)})


@pytest.mark.parametrize("soname", NAMES)
@pytest.mark.parametrize("node", ["VERS_1.0", "tensorflow", ""])
def test_a_program_linked_elsewhere_runs_by_library_path(source, tmp_path, libdir, soname, node):
    (tmp_path / "other.c").write_text('const char *TF_Version(void) { return "other"; }')
    (tmp_path / "other.map").write_text(f"{node} {{ global: TF_*; }};")
    flags = f"-Wl,-soname,{soname},--version-script,other.map"
    run("cc", "-shared", "-fPIC", "other.c", flags, "-o", "other.so", cwd=tmp_path)
    run("cc", source, *config("--cflags"), "other.so", "-o", "app", cwd=tmp_path)
    assert (
        "pytfc"
        in run("sh", "-c", "./app 2>&1", cwd=tmp_path, env={"LD_LIBRARY_PATH": str(libdir)}).splitlines()[0]
    )


def test_a_cplusplus_program_built_against_stock_runs_unchanged(tmp_path, libdir):
    stock, program = libraries.stock_folder(), tmp_path / "client"
    run(
        *("c++", "-std=c++17", Path(__file__).with_name("stock_client.cc"), "-isystem", stock / "include"),
        *(f"-L{stock}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2", "-pthread"),
        *("-Wl,--allow-shlib-undefined", "-o", program),
    )
    model = libraries.ROOT / "examples/digits/model"
    theirs, ours = (
        run(program, model, env={"LD_LIBRARY_PATH": str(d)}).splitlines() for d in (stock, libdir)
    )
    assert ("pytfc" in theirs[0], "pytfc" in ours[0]) == (False, True)
    assert ours[1:] == theirs[1:]
    assert len(ours) == 7


def test_the_core_stands_alone_and_exports_only_the_api(libdir):
    core = libdir / NAMES[0]
    section = dynamic_section(core)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", section))
    assert needed <= {"c", "m", "dl", "pthread", "ld"}
    assert "SYMBOLIC" in section
    assert "NODELETE" in section
    assert [name for name in libraries.exported(core) if not re.match("TF[EC]?_", name)] == []


def test_the_core_is_small(libdir, tmp_path):
    run("strip", libdir / NAMES[0], "-o", tmp_path / "core")
    assert (tmp_path / "core").stat().st_size <= 6_000_000


def test_the_stubs_find_the_core_wherever_the_folder_goes(tmp_path, libdir):
    moved = shutil.copytree(libdir, tmp_path / "moved")
    script = """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1]).TFC_Version
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "libtensorflow.so" in line})"""
    for name in NAMES[1:]:
        assert python(script, moved / name).split() == [str(moved / NAMES[0])]


def test_importing_loads_no_stub():
    maps = python("import pytfc; pytfc.tensor(1); print(open('/proc/self/maps').read())")
    assert set(re.findall(r"libtensorflow\S*", maps)) == {NAMES[0]}


@pytest.mark.parametrize("order", [("tensorflow", "pytfc"), ("pytfc", "tensorflow")])
def test_stock_and_pytfc_work_in_one_process(order):
    script = f"""
        import {order[0]}
        {order[0]}.__version__
        import {order[1]}
        assert "pytfc" in pytfc.ffi.string(pytfc.lib.TF_Version()).decode()
        ours, theirs = pytfc.tensor([1.0, 2.0]), tensorflow.constant([3.0, 4.0])
        print((ours * theirs).tolist(), (theirs + ours.numpy()).numpy().tolist())
        back = tensorflow.experimental.dlpack.from_dlpack(ours.__dlpack__())
        print(back.numpy().tolist(), pytfc.from_dlpack(theirs).tolist())"""
    assert python(script).splitlines() == ["[3.0, 8.0] [4.0, 6.0]", "[1.0, 2.0] [3.0, 4.0]"]
