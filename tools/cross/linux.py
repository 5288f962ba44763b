"""The sdist, and wheels and archives for Linux. Each is tried in a clean place, on the oldest glibc."""

import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import build
from tools.cross import packing, targets
from tools.cross.common import (
    DIST,
    MODEL,
    OLDEST_GLIBC,
    conda_licences,
    conda_prefix,
    join_licences,
    only,
    pip_install,
    run,
)

BUNDLED = "pytfc-libs"
_OF_EVERY_LIBRARY = {"_init", "_fini", "_end", "_edata", "__bss_start"}
_GLIBC_VERSION = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"


def _rename_symbols(bundled: Sequence[Path], users: Sequence[Path], scratch: Path) -> None:
    """The loader joins some symbols of C++ across a process, and two copies of libstdc++ then crash."""
    listing = run("nm", "--dynamic", "--defined-only", "--without-symbol-versions", *bundled)
    names = sorted(set(re.findall(r"^\w+ [^A] (\S+)$", listing, re.MULTILINE)) - _OF_EVERY_LIBRARY)
    scratch.write_text("".join(f"{name} pytfc_{name}\n" for name in names))
    for library in *bundled, *users:
        run("patchelf", "--rename-dynamic-symbols", scratch, library)
    scratch.unlink()


def _bundle(modules: Sequence[Path], prefix: Path, folder: Path) -> None:
    """Copies all that the modules need but glibc, under names that no other program's libraries have."""
    folder.mkdir()
    originals, waiting = [], [*modules]
    for library in waiting:
        for name in run("patchelf", "--print-needed", library).split():
            original, copy = prefix / "lib" / name, folder / name.replace(".so", "-pytfc.so")
            if not original.exists():
                continue
            if not copy.exists():
                shutil.copy(original, copy)
                run("strip", "--strip-debug", copy)
                run("patchelf", "--set-soname", copy.name, copy)
                originals.append(original)
                waiting.append(copy)
            run("patchelf", "--replace-needed", name, copy.name, library)
        search_path = f"$ORIGIN/{BUNDLED}" if library in modules else "$ORIGIN"
        run("patchelf", "--force-rpath", "--set-rpath", search_path, library)
    _rename_symbols(sorted(folder.iterdir()), modules, folder / "names")
    lapack = {"lapack": Path("/usr/share/doc/liblapack-dev/copyright").read_text()}
    (folder / "LICENSES").write_text(join_licences(conda_licences(prefix, originals) | lapack))


def _check_glibc(package: Path) -> None:
    def numbers(version: str) -> list[int]:
        return [*map(int, version.split("."))]

    for library in package.rglob("*.so*"):
        asked = re.findall(r"Name: GLIBC_([\d.]+)", run("readelf", "--version-info", library))
        if newer := [version for version in asked if numbers(version) > numbers(OLDEST_GLIBC)]:
            sys.exit(f"{library} needs glibc {newer}")


def _build(target: targets.Target, modules: Sequence[str]) -> tuple[Path, Path]:
    package, prefix = target.build_library(modules), targets.linux_prefix()
    libraries = package / "_native/lib"
    # The limited API's headers are the same for both CPUs.
    target.build_extension(package / build.EXTENSION, prefix / "include/python3.11", "-ldl")
    if modules:
        for library in package / build.EXTENSION, libraries / "libtensorflow.so.2":
            run("patchelf", "--remove-rpath", library)
        for stub in libraries.glob("libtensorflow_*.so.2"):
            run("patchelf", "--set-rpath", "$ORIGIN", stub)
        _bundle(sorted(libraries.glob("libpytfc_*.so")), prefix, libraries / BUNDLED)
    _check_glibc(package)
    build.replace_links(libraries)
    return packing.pack(package, _platforms(target)[0], f"linux-{target.name}", "gztar")


def _platforms(target: targets.Target) -> list[str]:
    tags = (f"manylinux_{OLDEST_GLIBC.replace('.', '_')}", "manylinux_2_27", "manylinux2014")
    return [f"{tag}_{target.name}" for tag in tags]


def _old_system(target: targets.Target) -> tuple[list[str | Path], Path]:
    """The command that starts a program on the oldest glibc, and a Python for it."""
    platform = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[target.name]
    packages = f"sysroot_{platform}={OLDEST_GLIBC}", "python=3.11", "libstdcxx"
    prefix = conda_prefix(f"old-{target.name}", platform, *packages)
    glibc = only(prefix, "*-conda-linux-gnu/sysroot/lib64")
    emulator = ["qemu-aarch64"] if target.name == "aarch64" else []
    loader: list[str | Path] = [only(glibc, "ld-linux-*.so.?"), "--inhibit-cache", "--library-path", glibc]
    return [*emulator, *loader], prefix / "bin/python3.11"


def _try(target: targets.Target, wheel: Path, archive: Path, modules: Sequence[str], place: Path) -> None:
    start, python = _old_system(target)
    if run(*start, python, "-c", _GLIBC_VERSION).split() != ["glibc", OLDEST_GLIBC]:
        sys.exit(f"The trial is not on glibc {OLDEST_GLIBC}")
    pip_install(place / "site", _platforms(target), wheel)
    run(*start, python, packing.TRIAL, MODEL, *modules, cwd=place, env={"PYTHONPATH": str(place / "site")})
    shutil.unpack_archive(archive, place / "archive")
    for prefix in place / "archive", place / "site/pytfc/_native":
        flags = f"-I{prefix}/include", f"-Wl,-rpath,{prefix}/lib", prefix / "lib/libtensorflow.so.2"
        run(target.cc, packing.C_EXAMPLE, *flags, "-o", place / "run_model")
        packing.require_scores(run(*start, place / "run_model", MODEL))


def _test_modules(archive: Path) -> None:
    """Their libraries are not those that `make test` has."""
    suites = [f"tests/ops/test_{name}.py" for name in ("codecs", "linear_algebra", "strings", "text")]
    library = {"PYTFC_LIBRARY": str(archive / "lib/libtensorflow.so.2")}
    run(sys.executable, "-m", "pytest", "-q", *suites, env=library)


def _try_sdist(sdist: Path, place: Path) -> None:
    run(sys.executable, "-m", "venv", place)
    run(place / "bin/pip", "install", "--quiet", "--no-cache-dir", sdist, cwd=place)
    run(place / "bin/python", packing.TRIAL, MODEL, *packing.MODULES, cwd=place)
    flags = run(place / "bin/pytfc", "config", "--cflags", "--libs", cwd=place).split()
    run("cc", packing.C_EXAMPLE, *flags, "-o", place / "run_model")
    packing.require_scores(run(place / "run_model", MODEL))


def _dist(target: targets.Target, modules: Sequence[str]) -> None:
    wheel, archive = _build(target, modules)
    with tempfile.TemporaryDirectory() as place:
        _try(target, wheel, archive, modules, Path(place))
        if modules:
            _test_modules(Path(place, "archive"))
    packing.report(wheel, archive)


def dist_x86_64() -> None:
    _dist(targets.linux_x86_64(), packing.MODULES)


def dist_aarch64() -> None:
    _dist(targets.linux_aarch64(), ())


def try_sdist() -> None:
    """The one that came with the newest wheel."""
    sdist = max(DIST.glob("pytfc_runtime-*.tar.gz"), key=lambda path: path.stat().st_mtime)
    with tempfile.TemporaryDirectory() as place:
        _try_sdist(sdist, Path(place))
    packing.report(sdist)
