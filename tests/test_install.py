"""pip gives a package that works away from the checkout."""

import shutil
import sys

import pytest

from support import libraries
from support.programs import DIGITS, run

pytestmark = pytest.mark.slow
BUILT = shutil.ignore_patterns("_native", "*.so", "ops.pyi", "__pycache__")
TOP_FILES = ["LICENSE", "MANIFEST.in", "README.md", "build.py", "pyproject.toml", "setup.py"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment, with the package from a repository that has since been deleted."""
    source, environment = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("environment")
    for name in "c_api", "include", "pytfc":
        shutil.copytree(libraries.ROOT / name, source / name, ignore=BUILT)
    for name in TOP_FILES:
        shutil.copy(libraries.ROOT / name, source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "Sources"]:
        run("git", *command, cwd=source)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "--no-compile",
        f"git+{source.as_uri()}",
    )
    shutil.rmtree(source)
    return environment


def use(installed, program, *arguments):
    return run(
        installed / "bin" / program, *arguments, cwd=installed, env={"PYTHONPATH": "", "PYTFC_LIBRARY": ""}
    )


def test_python_and_the_command_work(installed):
    script = "import pytfc; print(pytfc.__file__, (pytfc.tensor(2) * 3).item())"
    location, product = use(installed, "python", "-c", script).split()
    assert (location.startswith(str(installed)), product) == (True, "6")
    assert "ok, all" in use(installed, "pytfc", "check", DIGITS)
    assert use(installed, "pytfc", "conform", "-k", r"status\.version$") == "1 passed\n"


def test_a_c_program_builds_against_it(installed):
    flags = use(installed, "pytfc", "config", "--cflags", "--libs").split()
    run("cc", libraries.ROOT / "examples/c/run_model.c", *flags, "-o", installed / "bin/run_model")
    assert "scores [1, 10]" in use(installed, "run_model", DIGITS)


def test_it_holds_types_one_core_and_no_links(installed):
    (package,) = installed.glob("lib/*/site-packages/pytfc")
    assert (package / "py.typed").exists()
    assert "def MatMul(" in (package / "ops.pyi").read_text()
    assert not [path for path in package.rglob("*") if path.is_symlink()]
    binaries = [path for path in package.rglob("*.so*") if path.read_bytes().startswith(b"\x7fELF")]
    assert [path.name for path in binaries if "TF_Version" in libraries.exported(path)] == [
        "libtensorflow.so.2"
    ]
