"""Running programs, and fetching the packages that a target is built from."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WORK, DIST, MODEL = ROOT / "build/cross", ROOT / "dist", ROOT / "examples/digits/model"
OLDEST_GLIBC = "2.28"
_SETTINGS = {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
    "PYTHONPATH": "",
    "CCACHE_BASEDIR": str(ROOT),
}


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] = {}, **streams: Any) -> str:
    """Gives what the command printed, or exits with it."""
    environment = {**os.environ, **_SETTINGS, **env}
    result = subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=False, **streams
    )
    if result.returncode:
        sys.exit(f"{result.stdout}\n{' '.join(map(str, command))} gave {result.returncode}")
    return str(result.stdout)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def is_made(folder: Path, recipe: Sequence[str]) -> bool:
    """Whether `mark_made` was called with this recipe. If not, the folder is removed."""
    stamp = folder / ".recipe"
    if stamp.exists() and stamp.read_text().splitlines() == list(recipe):
        return True
    shutil.rmtree(folder, ignore_errors=True)
    return False


def mark_made(folder: Path, recipe: Sequence[str]) -> None:
    (folder / ".recipe").write_text("\n".join(recipe))


def conda_prefix(name: str, platform: str, *packages: str) -> Path:
    prefix = WORK / "prefixes" / name
    if not is_made(prefix, packages):
        if not shutil.which("micromamba"):
            sys.exit("This needs micromamba on PATH, to install packages of conda-forge")
        settings = {
            "CONDA_SUBDIR": platform,
            "CONDA_OVERRIDE_GLIBC": OLDEST_GLIBC,
            "CONDA_OVERRIDE_WIN": "10",
        }
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", *packages, env=settings)
        mark_made(prefix, packages)
    return prefix


def conda_licences(prefix: Path, files: Iterable[Path]) -> dict[str, str]:
    """The licence of each package that owns one of the files."""
    wanted = {path.resolve().relative_to(prefix.resolve()).as_posix() for path in files}
    texts = {}
    for path in sorted(prefix.glob("conda-meta/*.json")):
        package: dict[str, Any] = json.loads(path.read_text())
        if wanted.intersection(package["files"]):
            found = sorted(Path(package["extracted_package_dir"]).glob("info/licenses/**/*"))
            bodies = [each.read_text(errors="replace") for each in found if each.is_file()]
            texts[f"{package['name']} {package['version']}"] = "\n\n".join([package["license"], *bodies])
    return texts


def join_licences(texts: Mapping[str, str]) -> str:
    return "".join(f"======== {name} ========\n\n{text}\n" for name, text in texts.items())


def debian_sources(*packages: str) -> Path:
    """A folder with each package's source under its name. It leaves the system's lists alone."""
    folder, state = WORK / "sources", WORK / "sources/.apt"
    if not is_made(folder, packages):
        (state / "lists/partial").mkdir(parents=True)
        binary = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        (state / "debian.sources").write_text(binary.replace("Types: deb\n", "Types: deb-src\n"))
        places = {"Etc::SourceList": os.devnull, "Etc::SourceParts": state, "State": state, "Cache": state}
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={value}" for key, value in places.items())]
        run(*apt, "update")
        run(*apt, "source", "--download-only", *packages, cwd=state)
        for package in packages:
            run("dpkg-source", "--no-copy", "--extract", only(state, f"{package}_*.dsc"), folder / package)
        mark_made(folder, packages)
    return folder


def pip_install(folder: Path, platforms: Sequence[str], *requirements: str | Path) -> None:
    """For a Python 3.11 of another system."""
    options = ["--quiet", "--no-compile", "--upgrade", "--only-binary=:all:", "--python-version=3.11"]
    options += ["--disable-pip-version-check", *(f"--platform={platform}" for platform in platforms)]
    run(sys.executable, "-m", "pip", "install", "--target", folder, *options, *requirements)
