"""Running programs from tests."""

import os
import subprocess
import sys
import textwrap

from support import libraries

DIGITS = libraries.ROOT / "examples/digits/model"


def run(*command, env=None, **options):
    """Gives what the command printed. It must succeed."""
    if command[0] in ("cc", "c++"):
        env = {**(env or {}), "LD_PRELOAD": ""}  # A sanitizer's runtime would only slow them.
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=900, env={**os.environ, **(env or {})}, **options
    )
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}\n{result.stderr}"
    return result.stdout


def stock_path(path):
    """The path without its drive, which is how the host spells it under Wine."""
    return path.as_posix().removeprefix(path.drive)


def with_stock(script, *arguments):
    """Runs a script that imports TensorFlow. Under Wine, the host's Python does."""
    run(
        os.environ.get("PYTFC_STOCK_PYTHON", sys.executable),
        script,
        *arguments,
        env={"KERAS_BACKEND": "tensorflow"},
    )


def python(source, *arguments, **options):
    return run(sys.executable, "-c", textwrap.dedent(source), *arguments, cwd=libraries.ROOT, **options)


def compiled(source, folder, *flags):
    """A C program, linked against our library."""
    library, program = libraries.our_library(), folder / source.stem
    run(
        "cc",
        "-O1",
        *flags,
        f"-I{libraries.INCLUDE}",
        source,
        library,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        program,
    )
    return program


def config(*flags):
    return run(sys.executable, "-m", "pytfc", "config", *flags, cwd=libraries.ROOT).split()
