"""The tests under Wine. They run on the checkout's Python code, with what was built for Windows beside it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tools.cross import packing, targets, windows, wine
from tools.cross.common import MODEL, ROOT, WORK, is_made, mark_made, pip_install

_REQUIREMENTS = (
    *(
        wine.NUMPY,
        "cffi",
        "colorama",
        "fsspec",
        "google-crc32c",
        "hypothesis",
        "ml_dtypes",
        "pillow",
        "pytest",
    ),
    *("soundfile", "soxr", "tqdm"),
)
_SITE, _CHECKOUT = WORK / "windows/site", WORK / "windows/checkout"
_HARDENING = [f"tests/hardening/test_{name}.py" for name in ("depth", "limits", "threads")]
_IN_STOCKS_PROCESS = ("fast_paths", "xla")  # These op tests use no worker.
_QUICK_CASES = r"^(env|saved_model|session|status|strings|tensor)\."


def _prepare(with_modules: bool) -> dict[str, str]:
    """Gives the environment of the Windows Python."""
    package = windows.build(with_modules)
    if not is_made(_SITE, _REQUIREMENTS):
        pip_install(_SITE, ["win_amd64"], *_REQUIREMENTS)
        mark_made(_SITE, _REQUIREMENTS)
    for name in "pytfc", "tests", "examples", "include", "docs":
        shutil.copytree(ROOT / name, _CHECKOUT / name, ignore=_native_to_linux, dirs_exist_ok=True)
    shutil.copytree(package, _CHECKOUT / "pytfc", dirs_exist_ok=True)
    shutil.copy(ROOT / "pyproject.toml", _CHECKOUT)
    python, on_host = wine.python_prefix() / "python.exe", Path(__file__).with_name("on_host.py")
    (_CHECKOUT / "tmp").mkdir(exist_ok=True)
    for name, program in ("cc", targets.windows().cc), ("stock-python", sys.executable):
        (_CHECKOUT / f"{name}.bat").write_text(
            f'@"{wine.path(python)}" -S "{wine.path(on_host)}" "{program}" %*\n'
        )
    (python.parent / "Lib/site-packages/tests.pth").write_text(
        f"{wine.path(_SITE)}\n{wine.path(_CHECKOUT)}\n"
    )
    return {
        "CC": wine.path(_CHECKOUT / "cc.bat"),
        "PYTFC_STOCK_PYTHON": wine.path(_CHECKOUT / "stock-python.bat"),
        "PYTHONDONTWRITEBYTECODE": "",  # Each of many workers would compile NumPy again.
        "PYTHONPATH": "",
        "TMPDIR": str(_CHECKOUT / "tmp"),  # On the drive Z, where the host's programs find it too.
    }


def _native_to_linux(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name in ("_native", "__pycache__") or name.endswith(".so")]


def _show(*command: str | Path, env: Mapping[str, str], cwd: Path = _CHECKOUT) -> bool:
    """Runs a suite with its output passed on. Python under Wine needs pipes for all three streams."""
    print("====", *command, flush=True)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=cwd, env={**os.environ, **wine.SETTINGS, **env}, **streams) as suite:  # type: ignore[call-overload]
        while text := suite.stdout.read1():
            sys.stdout.buffer.write(text)
            sys.stdout.flush()
    return bool(suite.returncode == 0)


def _run_demo(settings: Mapping[str, str], *models: str) -> bool:
    native = _CHECKOUT / "pytfc/_native"
    windows.run_from_c(native, _CHECKOUT)
    settings = {**settings, "WINEPATH": wine.path(native / "lib")}
    demo = "wine", wine.python_prefix() / "python.exe", "examples/digits/demo.py", "run_model.exe"
    return all(_show(*demo, model, env=settings) for model in models)


def run_quick() -> None:
    """CI's part: the core alone, with the tests of what the port itself does."""
    settings, python = _prepare(with_modules=False), ("wine", wine.python_prefix() / "python.exe")
    windows.try_as_msvc(_CHECKOUT / "pytfc/_native", _CHECKOUT)
    passed = [
        _run_demo(settings, "examples/digits/model"),
        _show(*python, wine.path(packing.TRIAL), wine.path(MODEL), env=settings),
        _show(*python, "-m", "pytfc", "conform", "-k", _QUICK_CASES, env=settings),
        _show(*python, "-m", "pytest", "-q", "tests/windows", env=settings),
    ]
    sys.exit(not all(passed))


def run_all(*pytest_arguments: str) -> None:
    settings, python = _prepare(with_modules=True), ("wine", wine.python_prefix() / "python.exe")
    # The op tests stay on this system, with stock. Only the worker that has our library is under Wine.
    worker = {"PYTFC_WORKER_PYTHON": " ".join(map(str, python)), "PYTHONPATH": ""}
    worker["PYTFC_LIBRARY"] = str(_CHECKOUT / "pytfc/_native/lib/tensorflow.dll")
    suites = "tests/windows", "tests/python", *_HARDENING
    ignored = [f"--ignore=tests/ops/test_{name}.py" for name in _IN_STOCKS_PROCESS]
    # Capturing by descriptor would give the worker a file for its errors, where it needs a pipe.
    ops = sys.executable, "-m", "pytest", "-q", "--capture=sys", "tests/ops", *ignored, *pytest_arguments
    passed = [
        _run_demo(settings, "examples/digits/model", "examples/digits/base"),
        _show(*python, "-m", "pytfc", "conform", env=settings),
        _show(*python, "-m", "pytest", "-q", *suites, *pytest_arguments, env=settings),
        _show(*ops, env=worker, cwd=ROOT),
    ]
    sys.exit(not all(passed))
