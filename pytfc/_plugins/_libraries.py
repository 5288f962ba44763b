"""Loading plugins that are shared libraries. They stay for the rest of the process."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from pytfc._binding import _proto
from pytfc._binding._calls import buffer_bytes, c_path, call, lib, own


def _found(path: str | os.PathLike[str]) -> bytes:
    """The loader would not look for a bare name in the current folder."""
    local = Path(path).expanduser()
    return c_path(local.absolute() if local.exists() else path)


def _load(function: Any, path: str | os.PathLike[str]) -> list[str]:
    library = own(call(function, _found(path)), lib.TF_DeleteLibraryHandle)
    return [
        op["name"] for op in _proto.decode("OpList", buffer_bytes(lib.TF_GetOpList(library))).get("op", ())
    ]


def load_op_library(path: str | os.PathLike[str]) -> list[str]:
    """For a library whose constructors register ops and kernels. Gives its new names in `pytfc.ops`."""
    return _load(lib.TF_LoadLibrary, path)


def load_pluggable_library(path: str | os.PathLike[str]) -> list[str]:
    """The same for one that has `TF_InitGraph` or `TF_InitKernel`."""
    return _load(lib.TF_LoadPluggableDeviceLibrary, path)


def load_file_system(path: str | os.PathLike[str]) -> None:
    """For a library that has `TF_InitPlugin`."""
    call(lib.TF_RegisterFilesystemPlugin, _found(path))
