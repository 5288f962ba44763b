"""Run, inspect and build TensorFlow models on an independent implementation of TensorFlow's C API."""

import importlib
from typing import TYPE_CHECKING

_MODULES = ("cli", "collectives", "conformance", "dtypes", "errors", "ops", "optimizers", "schedules")

if TYPE_CHECKING:
    from pytfc._public import *  # noqa: F403
else:
    # The C library loads on first use. The build, `pytfc config` and the conformance kit work without it.
    def __getattr__(name):
        if not name.startswith("_") or name in ("__all__", "__version__"):
            if name in _MODULES:
                return importlib.import_module(f"pytfc.{name}")
            public = importlib.import_module("pytfc._public")
            globals().update({key: getattr(public, key) for key in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'pytfc' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return __getattr__("__all__")
