"""Installing the C library into a prefix, and building against it with pkg-config and with CMake."""

import os
import sysconfig

import pytest

from pytfc.cli import main
from support import libraries
from support.programs import run

EXAMPLE = libraries.ROOT / "examples/c/graph.c"
TOOLS = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}
PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(tensorflow REQUIRED)
add_executable(app "{EXAMPLE}")
target_link_libraries(app tensorflow::tensorflow)
"""


@pytest.fixture(params=["pytfc", "cmake"])
def prefix(request, tmp_path):
    first = tmp_path / "first"
    for _ in range(2):
        if request.param == "pytfc":
            assert main(["install", "--prefix", str(first)]) == 0
        else:
            run("cmake", "--install", libraries.ROOT / "build/package/cmake", "--prefix", first, env=TOOLS)
    assert (first / "lib/libtensorflow.so").is_symlink()
    return first.rename(tmp_path / "moved")


def test_pkg_config(prefix, tmp_path):
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "tensorflow",
        env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
    )
    run("cc", EXAMPLE, *flags.split(), "-o", tmp_path / "app")
    assert run(tmp_path / "app") == "144\n"


def test_cmake(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "build",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        env=TOOLS,
    )
    run("cmake", "--build", tmp_path / "build", env=TOOLS)
    assert run(tmp_path / "build/app") == "144\n"


def test_another_implementation_is_not_replaced_unasked(tmp_path, capsys):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libtensorflow.so.2").write_text("theirs")
    assert main(["install", "--prefix", str(tmp_path)]) == 1
    assert "--force" in capsys.readouterr().err
    assert main(["install", "--prefix", str(tmp_path), "--force"]) == 0
