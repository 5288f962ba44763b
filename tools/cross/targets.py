"""A compiler for each target, and the C library and the Python extension built with it."""

import dataclasses
import importlib.util
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import build
from tools.cross.common import OLDEST_GLIBC, ROOT, WORK, conda_prefix, run

# What the modules need, and Python's headers. GCC is the release that the kernels are tuned with.
_LINUX_PACKAGES = (
    *(f"sysroot_linux-64={OLDEST_GLIBC}", "gxx_linux-64=12", "python=3.11", "giflib", "icu", "libgfortran5"),
    *("libgrpc", "libjpeg-turbo", "libpng", "libsentencepiece", "libwebp-base", "re2", "zlib"),
)


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    cc: Path
    settings: Mapping[str, str | Path]
    """For CMake."""

    @property
    def folder(self) -> Path:
        return WORK / self.name

    def cmake(self, source: Path, folder: Path, prefix: Path, **more: str | Path) -> None:
        """Configures, builds and installs."""
        launcher = build.find_tool("ccache") or ""
        settings = {"CMAKE_C_COMPILER": self.cc, **self.settings, **more}
        settings |= {"CMAKE_C_COMPILER_LAUNCHER": launcher, "CMAKE_CXX_COMPILER_LAUNCHER": launcher}
        definitions = [f"-D{key}={value}" for key, value in settings.items()]
        pkg_config = {"PKG_CONFIG_LIBDIR": f"{settings.get('CMAKE_PREFIX_PATH', folder)}/lib/pkgconfig"}
        run(
            "cmake",
            "-S",
            source,
            "-B",
            folder,
            "-GNinja",
            *definitions,
            env=pkg_config,
        )
        run("cmake", "--build", folder, "--parallel", str(os.cpu_count()), "--", "-k0")
        run("cmake", "--install", folder, "--prefix", prefix)

    def build_library(self, modules: Sequence[str] = (), **more: str | Path) -> Path:
        """Gives a folder like the package's own, with the library installed in `_native`."""
        package = self.folder / "package"
        shutil.rmtree(package, ignore_errors=True)
        werror = "ON" if os.environ.get("PYTFC_WERROR") == "1" else "OFF"
        folder = self.folder / ("cmake" if modules else "core")
        self.cmake(ROOT / "c_api", folder, package / "_native", TFC_WERROR=werror, **more)
        if absent := [name for name in modules if not any(package.glob(f"_native/lib/*pytfc_{name}.*"))]:
            sys.exit(f"These modules were not built for {self.name}: {absent}. See {folder}/trials")
        return package

    def build_extension(self, path: Path, headers: Path, *libraries: str | Path) -> None:
        folder = self.folder / "extension"
        build.extension_builder(folder).emit_c_code(str(folder / "capi.c"))
        options = [f"-DPy_LIMITED_API={build.LIMITED_API}", "-O1", "-w", "-fPIC", "-c"]
        includes = [f"-I{each}" for each in (build.INCLUDE, folder, headers)]
        run("ccache", self.cc, *options, *includes, folder / "capi.c", "-o", folder / "capi.o")
        # With other options than the core's, Zig would build the C runtime again.
        run(self.cc, "-O2", "-shared", folder / "capi.o", *libraries, "-o", path)


def _zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    assert spec and spec.origin, "ziglang is in requirements-cross.txt"
    return Path(spec.origin).parent


def clang_headers() -> Path:
    return _zig_folder() / "lib/include"


def runtime_licences() -> dict[str, str]:
    """Of what the compiler links into each DLL."""
    files = {"mingw-w64": "lib/libc/mingw/COPYING", "libc++": "lib/libcxx/LICENSE.TXT", "zig": "LICENSE"}
    return {name: (_zig_folder() / path).read_text() for name, path in files.items()}


def zig_tool(name: str, *arguments: str) -> Path:
    """A script that runs one of Zig's tools, for CMake and ccache, which want a single word."""
    script = WORK / "bin" / name
    command = shlex.join([str(_zig_folder() / "zig"), *arguments])
    build.write_if_changed(script, f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script


def _with_zig(name: str, triple: str, system: str, with_cxx: bool = False) -> Target:
    # Unlike Clang itself, Zig adds debugging information and a sanitizer unless it is told not to.
    options = ("-target", triple, "-g0", "-fno-sanitize=undefined")
    settings: dict[str, str | Path] = {
        "CMAKE_SYSTEM_NAME": system,
        "CMAKE_SYSTEM_PROCESSOR": triple.partition("-")[0],
        "CMAKE_CXX_COMPILER": zig_tool(f"{name}-clang++", "c++", *options) if with_cxx else "NOTFOUND",
        "CMAKE_AR": zig_tool("ar", "ar"),
        "CMAKE_RANLIB": zig_tool("ranlib", "ranlib"),
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        # Nothing of this machine's may be taken for the target's.
        "CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF",
        "CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH": "OFF",
        "CMAKE_MAKE_PROGRAM": build.require_tool("ninja"),
    }
    return Target(name, zig_tool(f"{name}-clang", "cc", *options), settings)


def windows(with_cxx: bool = False) -> Target:
    return _with_zig("windows", "x86_64-windows-gnu", "Windows", with_cxx)


def macos() -> Target:
    return _with_zig("macos", "aarch64-macos.12.0", "Darwin")


def linux_aarch64() -> Target:
    return _with_zig("aarch64", f"aarch64-linux-gnu.{OLDEST_GLIBC}", "Linux")


def linux_prefix() -> Path:
    return conda_prefix("linux", "linux-64", *_LINUX_PACKAGES)


def linux_x86_64() -> Target:
    prefix = linux_prefix()
    debian = Path("/usr/lib/x86_64-linux-gnu")
    settings: dict[str, str | Path] = {
        "CMAKE_CXX_COMPILER": prefix / "bin/x86_64-conda-linux-gnu-g++",
        "CMAKE_PREFIX_PATH": prefix,
        # conda-forge has no static LAPACK. Debian's asks nothing new of glibc.
        "TFC_LIBRARY_liblapack_a": debian / "lapack/liblapack.a",
        "TFC_LIBRARY_libblas_a": debian / "blas/libblas.a",
    }
    return Target("x86_64", prefix / "bin/x86_64-conda-linux-gnu-gcc", settings)
