"""Where our library and stock TensorFlow's are, found without loading either."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
ON_WINDOWS = sys.platform == "win32"
CORE_NAME = "tensorflow.dll" if ON_WINDOWS else "libtensorflow.so.2"
SANITIZER = os.environ.get("PYTFC_SANITIZER")  # Set by tools/sanitize.py.


def our_library():
    """$PYTFC_LIBRARY, or else the core that `make build` put in the package."""
    return Path(os.environ.get("PYTFC_LIBRARY") or ROOT / "pytfc/_native/lib" / CORE_NAME).resolve()


def stock_folder():
    spec = importlib.util.find_spec("tensorflow")
    assert spec is not None, "the tests compare with stock TensorFlow: run them with `make test`"
    return Path(spec.origin).parent


def stock_library():
    return stock_folder() / "libtensorflow_cc.so.2"


def text_op_libraries():
    """The libraries that add TF-Text's ops to stock, after the one whose symbols they must share."""
    folder = stock_folder().parent / "tensorflow_text/python/ops"
    return [stock_folder() / "libtensorflow_framework.so.2", *sorted(folder.glob("_*.so"))]


def needs_module(name):
    """Skips where the build left the module out, except in CI."""
    import pytest  # The workers of the op tests load this file too.

    absent = not any(our_library().parent.glob(f"*pytfc_{name}.*")) and not os.environ.get("CI")
    return pytest.mark.skipif(absent, reason=f"the {name} module is not built: run `make deps`")


def unsanitized(test):
    """For a test that measures memory or stack, or brings its own allocator."""
    import pytest

    return pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer is in the way")(test)


def exported(library):
    listing = subprocess.run(
        ["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True
    )
    return {line.split()[2] for line in listing.stdout.splitlines() if line.split()[1] != "A"}
