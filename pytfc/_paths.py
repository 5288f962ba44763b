"""Where the package keeps the C library and its headers. Importing this loads neither."""

import os
import sys

# os.path, because pathlib would add to the time that every import takes.
_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_NATIVE = os.path.join(_PACKAGE, "_native")

LIBRARY_DIR = os.path.join(_NATIVE, "lib")
CORE_NAME = "tensorflow.dll" if sys.platform == "win32" else "libtensorflow.so.2"


def include_dir() -> str:
    """The installed headers, or those of the checkout that this package sits in."""
    installed = os.path.join(_NATIVE, "include")
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(_PACKAGE), "include")


def core_library() -> str:
    """$PYTFC_LIBRARY names another build of the core, such as one with sanitizers."""
    return os.path.abspath(os.environ.get("PYTFC_LIBRARY") or os.path.join(LIBRARY_DIR, CORE_NAME))
