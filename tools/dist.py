"""`make dist`: builds the sdist, the wheel and the C archive in dist/, and tries each in a clean place.

It needs Debian's packages of the modules' libraries, whose licences it copies.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from pytfc.cli.install import copy_tree

ROOT = Path(__file__).resolve().parents[1]
DIST, MODEL = ROOT / "dist", ROOT / "examples/digits/model"
BUNDLED = "pytfc-libs"
TOOLS = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]), "PYTHONPATH": ""}


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    environment = os.environ | TOOLS
    return subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def licences(libraries: list[Path]) -> str:
    """Debian's copyright file for the package of each library, and the common licences that these cite."""
    packages = set()
    for library in libraries:
        original = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)
        packages.add(run("dpkg-query", "--search", f"*/{original}").partition(":")[0])
    texts = {name: Path("/usr/share/doc", name, "copyright").read_text() for name in sorted(packages)}
    for cited in sorted(set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", "".join(texts.values())))):
        texts[cited] = Path(cited).read_text()
    return "".join(f"======== {name} ========\n\n{text}\n" for name, text in texts.items())


def make_relocatable(tree: Path) -> None:
    """Moves the libraries that auditwheel added to below the core's folder, which `pytfc install` copies."""
    native = tree / "pytfc/_native"
    modules = {path.stem.removeprefix("libpytfc_"): path for path in native.glob("lib/libpytfc_*.so")}
    if absent := {path.parent.name for path in ROOT.glob("c_api/modules/*/module.cmake")} - modules.keys():
        sys.exit(f"These modules were not built: {', '.join(sorted(absent))}. Run `make deps`")
    bundled = only(tree, "*.libs").rename(native / "lib" / BUNDLED)
    for module in modules.values():
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{BUNDLED}", module)
    (bundled / "LICENSES").write_text(licences(list(bundled.iterdir())))
    if len(list(tree.rglob("libtensorflow*.so.2*"))) != 3:
        sys.exit("The wheel must hold one core and two stubs")


def build(work: Path) -> tuple[Path, Path, Path]:
    run("pyproject-build", "--outdir", work, ROOT, cwd=work)  # The wheel is built from the sdist.
    sdist = Path(shutil.move(only(work, "*.tar.gz"), DIST))
    run("auditwheel", "repair", "--wheel-dir", work / "repaired", only(work, "*.whl"))
    run("wheel", "unpack", "--dest", work / "tree", only(work / "repaired", "*.whl"))
    tree = only(work / "tree", "*")
    make_relocatable(tree)
    run("wheel", "pack", "--dest-dir", DIST, tree)
    copy_tree(tree / "pytfc/_native", work / "archive")
    shutil.copy(ROOT / "LICENSE", work / "archive")
    archive = (
        DIST / f"libtensorflow-pytfc-{tree.name.rpartition('-')[2]}-cpu-linux-{os.uname().machine}.tar.gz"
    )
    run("tar", "--create", "--gzip", "--owner=0", "--group=0", "--file", archive, ".", cwd=work / "archive")
    return sdist, only(DIST, "*.whl"), archive


def try_from_c(place: Path, flags: list[str]) -> None:
    run("cc", ROOT / "examples/c/run_model.c", *flags, "-o", place / "run_model")
    if "scores [1, 10]" not in run(place / "run_model", MODEL):
        sys.exit("The C program gave no scores")


def try_package(package: Path, place: Path) -> None:
    run(sys.executable, "-m", "venv", place)
    run(place / "bin/pip", "install", "--quiet", "--no-cache-dir", package, cwd=place)
    script = f"""if True:
        import numpy, pytfc
        from pytfc import ops
        assert pytfc.load({str(MODEL)!r})(numpy.zeros((1, 16, 16, 1)))["scores"].shape == (1, 10)
        assert ops.DecodePng(ops.EncodePng(numpy.ones((1, 1, 1), "uint8"))).item() == 1
        assert ops.RegexFullMatch("ab", "a.") and abs(ops.Svd([[3.0]])[0].item()) == 3"""
    run(place / "bin/python", "-c", script, cwd=place)
    try_from_c(place, run(place / "bin/pytfc", "config", "--cflags", "--libs", cwd=place).split())


def try_archive(archive: Path, place: Path) -> None:
    with tarfile.open(archive) as opened:
        opened.extractall(place, filter="data")
    try_from_c(place, [f"-I{place}/include", f"-L{place}/lib", f"-Wl,-rpath,{place}/lib", "-ltensorflow"])
    for module in place.glob("lib/libpytfc_*.so"):
        found = run("ldd", module)
        if "not found" in found or BUNDLED not in found:
            sys.exit(f"{module.name} does not find its bundled libraries:\n{found}")


def main() -> None:
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    with tempfile.TemporaryDirectory() as work:
        sdist, wheel, archive = build(Path(work))
        try_package(sdist, Path(work, "from-sdist"))
        try_package(wheel, Path(work, "from-wheel"))
        try_archive(archive, Path(work, "from-archive"))
    for path in sdist, wheel, archive:
        print(f"{path.stat().st_size / 1e6:6.1f} MB  {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
