"""Where our library and stock TensorFlow's are, found without loading either."""

import importlib.util
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = ROOT / "include"


def our_library():
    """$PYTFC_LIBRARY, or else the core that `make build` put in the package."""
    return Path(os.environ.get("PYTFC_LIBRARY") or ROOT / "pytfc/_native/lib/libtensorflow.so.2").resolve()


def stock_folder():
    spec = importlib.util.find_spec("tensorflow")
    assert spec is not None, "the tests compare with stock TensorFlow: run them with `make test`"
    return Path(spec.origin).parent


def stock_library():
    return stock_folder() / "libtensorflow_cc.so.2"
