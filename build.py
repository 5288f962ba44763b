"""Builds the native parts of the package: the C library with CMake, then its binding with cffi.

`python build.py` builds them in place, inside pytfc/. pip reaches the same code through setup.py.
Set PYTFC_WERROR=1 to make compiler warnings errors.
"""

import argparse
import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import cffi

from pytfc import _paths
from pytfc._binding import _cdef, _op_signature, _proto

ROOT = Path(__file__).resolve().parent
WORK = ROOT / "build/package"
INCLUDE = ROOT / "include"
GLUE = ROOT / "pytfc/_capi.c"
EXTENSION = "_capi.abi3.so"
LIMITED_API = "0x030A0000"
GLUE_DECLARATIONS = """
    void pytfc_add_helpers(void);
    void pytfc_end_loan(void *, size_t, void *);
    void pytfc_release(void *);
    void *malloc(size_t);
    void *calloc(size_t, size_t);
    void free(void *);
"""


if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("pytfc does not support free-threaded Python (3.13t, 3.14t): use a Python that has the GIL")


def find_tool(name: str) -> str | None:
    """Looks beside this Python, whose environment need not be activated, and then on PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def require_tool(name: str) -> str:
    return find_tool(name) or sys.exit(f"The build needs {name}: pip install {name}")


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def replace_links(folder: Path) -> None:
    """A wheel cannot hold links, so each becomes a linker script."""
    for link in [path for path in folder.iterdir() if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        link.write_text(f"INPUT({target})\n")


def build_library(prefix: Path) -> Path:
    """Installs the libraries and headers under `prefix`, and gives the path of the core."""
    cmake, folder = require_tool("cmake"), WORK / "cmake"
    settings = {
        "CMAKE_MAKE_PROGRAM": require_tool("ninja"),
        "CMAKE_C_COMPILER_LAUNCHER": find_tool("ccache") or "",
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "TFC_WERROR": "ON" if os.environ.get("PYTFC_WERROR") == "1" else "OFF",
    }
    definitions = [f"-D{key}={value}" for key, value in settings.items()]
    subprocess.run([cmake, "-S", ROOT / "c_api", "-B", folder, "-GNinja", *definitions], check=True)
    # With relative paths, ccache serves one checkout from another's objects.
    subprocess.run([cmake, "--build", folder], check=True, env={"CCACHE_BASEDIR": str(ROOT), **os.environ})
    shutil.rmtree(prefix, ignore_errors=True)
    subprocess.run([cmake, "--install", folder, "--prefix", prefix], check=True)
    replace_links(prefix / "lib")
    return prefix / "lib/libtensorflow.so.2"


def bound_functions_header() -> str:
    names = _cdef.function_names(INCLUDE)
    lines = [f"#define API_FUNCTIONS(X) {' '.join(f'X({name})' for name in names)}"]
    for name in names:
        lines += [f"static __typeof__({name}) *bound_{name};", f"#define {name} (*bound_{name})"]
    return "\n".join([*lines, ""])


def extension_builder(folder: Path) -> cffi.FFI:
    """Also writes the header that the extension's source needs into `folder`."""
    write_if_changed(folder / "bound_functions.h", bound_functions_header())
    builder = cffi.FFI()
    builder.cdef(re.sub(r"\bconst\b", "", _cdef.declarations(INCLUDE)) + GLUE_DECLARATIONS)
    builder.set_source(
        "pytfc._capi",
        GLUE.read_text(encoding="utf-8"),
        include_dirs=[str(INCLUDE), str(folder)],
        define_macros=[("Py_LIMITED_API", LIMITED_API)],
        libraries=["dl"],
        extra_compile_args=["-O1", "-g0"],
    )
    return builder


def build_extension(package: Path) -> None:
    built = WORK / "extension" / EXTENSION
    sources = [Path(__file__), Path(_cdef.__file__), GLUE, *INCLUDE.rglob("*.h")]
    if not built.exists() or any(path.stat().st_mtime > built.stat().st_mtime for path in sources):
        built.unlink(missing_ok=True)
        extension_builder(built.parent).compile(tmpdir=str(built.parent), target=str(built))
    # A new file, not new contents: a running process may have the old one mapped.
    (package / EXTENSION).unlink(missing_ok=True)
    shutil.copy(built, package / EXTENSION)


def write_op_stubs(package: Path, core: Path) -> None:
    """Describes pytfc.ops to editors and type checkers, from the op list of the library itself."""

    class Buffer(ctypes.Structure):
        _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))

    get_op_list = ctypes.CDLL(str(core)).TF_GetAllOpList
    get_op_list.restype = ctypes.POINTER(Buffer)
    buffer = get_op_list().contents
    op_list = _proto.decode("OpList", ctypes.string_at(buffer.data, buffer.length))
    write_if_changed(package / "ops.pyi", _op_signature.stub_file(op_list["op"]))


def build_package(package: Path) -> None:
    """Puts everything that is compiled or generated into the folder `package`."""
    package.mkdir(parents=True, exist_ok=True)
    core = build_library(package / "_native")
    build_extension(package)
    write_op_stubs(package, core)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binding-only", action="store_true", help="skip the C library, and use the one in $PYTFC_LIBRARY"
    )
    if parser.parse_args().binding_only:
        build_extension(ROOT / "pytfc")
        write_op_stubs(ROOT / "pytfc", Path(_paths.core_library()))
    else:
        build_package(ROOT / "pytfc")


if __name__ == "__main__":
    main()
