"""Building the benchmarks' C programs, against our library and against stock's."""

import importlib.util
import subprocess
import sys
from pathlib import Path

from pytfc import _paths

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / "build/bench"
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}


def compiled(source: str, name: str, library: Path, *flags: str) -> Path:
    WORK.mkdir(parents=True, exist_ok=True)
    program, folder = WORK / f"{Path(source).stem}_{name}", library.parent
    command = ["cc", "-O2", *flags, f"-I{_paths.include_dir()}", str(HERE / source), "-o", str(program)]
    others = map(str, folder.glob("libtensorflow_framework.so.2")) if name == "stock" else ()
    subprocess.run([*command, str(library), *others, f"-Wl,-rpath,{folder}"], check=True)
    return program


def compiled_for_both(source: str) -> dict[str, Path]:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        sys.exit("stock TensorFlow is not installed: run the benchmarks with make")
    libraries = {
        "ours": Path(_paths.core_library()),
        "stock": Path(spec.origin).parent / "libtensorflow_cc.so.2",
    }
    return {name: compiled(source, name, library) for name, library in libraries.items()}
