"""The zip and the wheel for Windows. Each is tried in a clean place, under Wine."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools.cross import packing, targets, wine
from tools.cross.common import (
    MODEL,
    conda_licences,
    conda_prefix,
    debian_sources,
    join_licences,
    pip_install,
    run,
)

# gRPC for Windows can be had only as static libraries of Microsoft's C++.
MODULES = [name for name in packing.MODULES if name != "grpc"]
_SOURCES = ("giflib", "icu", "re2", "sentencepiece")
_SYSTEM_DLL = re.compile(r"(advapi32|kernel32|ws2_32|api-ms-win-.+)\.dll", re.IGNORECASE)


def _imports(library: Path) -> list[str]:
    """The DLLs that it needs, but for Windows' own."""
    names = re.findall(r"DLL Name: (\S+)", run("objdump", "--private-headers", library))
    return [name for name in names if not _SYSTEM_DLL.fullmatch(name)]


def _bundle(folder: Path, prefix: Path) -> list[Path]:
    originals, waiting = [], sorted(folder.glob("pytfc_*.dll"))
    for library in waiting:
        for name in map(str.lower, _imports(library)):
            if not (folder / name).exists():
                originals.append(prefix / "Library/bin" / name)
                waiting.append(Path(shutil.copy(originals[-1], folder)))
    return originals


def _build_with_modules(target: targets.Target) -> Path:
    prefix = conda_prefix(
        "windows", "win-64", "libjpeg-turbo", "libopenblas", "libpng", "libwebp-base", "zlib"
    )
    sources, built = debian_sources(*_SOURCES), target.folder / "libraries"
    target.cmake(Path(__file__).with_name("windows_libraries"), built / "cmake", built, SOURCES=sources)
    places: dict[str, str | Path] = {"CMAKE_PREFIX_PATH": f"{built};{prefix / 'Library'}"}
    # It comes with no import library, and LLD needs none.
    places |= dict.fromkeys(["TFC_LIBRARY_lapack", "TFC_LIBRARY_blas"], prefix / "Library/bin/openblas.dll")
    package = target.build_library(MODULES, **places)
    texts = conda_licences(prefix, _bundle(package / "_native/lib", prefix))
    texts |= {name: (sources / name / "debian/copyright").read_text() for name in _SOURCES}
    (package / "_native/THIRD_PARTY_LICENSES").write_text(join_licences(texts | targets.runtime_licences()))
    return package


def build(with_modules: bool = True) -> Path:
    """Gives a folder with all that is compiled for the package."""
    target, python = targets.windows(with_cxx=with_modules), wine.python_prefix()
    package = _build_with_modules(target) if with_modules else target.build_library()
    if others := _imports(package / "_native/lib/tensorflow.dll"):
        sys.exit(f"The core needs {others}, which are not part of Windows")
    target.build_extension(package / "_capi.pyd", python / "include", python / "libs/python3.lib")
    for import_library in package.glob("*.lib"):
        import_library.unlink()
    return package


def run_from_c(prefix: Path, place: Path) -> None:
    program, library = place / "run_model.exe", prefix / "lib/tensorflow.lib"
    run(targets.windows().cc, "-O2", packing.C_EXAMPLE, f"-I{prefix}/include", library, "-o", program)
    packing.require_scores(wine.run(program, wine.path(MODEL), env={"WINEPATH": wine.path(prefix / "lib")}))


def try_as_msvc(prefix: Path, place: Path) -> None:
    """Microsoft's tools cannot run here. Clang follows their rules instead, and LLD reads their formats."""
    clang, linker = targets.zig_tool("clang", "clang"), targets.zig_tool("lld-link", "lld-link")
    source = Path(__file__).with_name("msvc") / "client.c"
    includes = "-ffreestanding", f"-isystem{targets.clang_headers()}", f"-isystem{source.parent}"
    for language in "c", "c++":
        options = (
            "--target=x86_64-pc-windows-msvc",
            "-Wall",
            "-Wpedantic",
            "-Wgnu",
            "-Werror",
            f"-x{language}",
        )
        run(clang, *options, *includes, f"-I{prefix}/include", "-c", source, "-o", place / "client.obj")
        linking = "-nodefaultlib", "-entry:start", "-subsystem:console", f"-out:{place}/client.exe"
        run(linker, *linking, place / "client.obj", prefix / "lib/tensorflow.lib")
        wine.run(place / "client.exe", env={"WINEPATH": wine.path(prefix / "lib")})


def dist() -> None:
    wheel, archive = packing.pack(build(), "win_amd64", "windows-x86_64", "zip")
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        shutil.unpack_archive(archive, place / "archive")
        run_from_c(place / "archive", place)
        try_as_msvc(place / "archive", place)
        pip_install(place / "site", ["win_amd64"], wheel, wine.NUMPY)
        python, search_path = wine.python_prefix() / "python.exe", {"PYTHONPATH": wine.path(place / "site")}
        wine.run(
            python, "-S", wine.path(packing.TRIAL), wine.path(MODEL), *MODULES, cwd=place, env=search_path
        )
        run_from_c(place / "site/pytfc/_native", place)
    packing.report(wheel, archive)
