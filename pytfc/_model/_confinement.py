"""Limits on a model that is not trusted. The library enforces them."""

from __future__ import annotations

import operator
import os
from pathlib import Path
from typing import Any, TypeAlias

from pytfc._binding._calls import NULL, Pointer, c_path, call, lib
from pytfc._model._files import local_path, locate
from pytfc._model._url_path import is_url
from pytfc.errors import PermissionDeniedError

# False, or True for no files at all, or the folder that may be read.
Confined: TypeAlias = bool | str | os.PathLike[str]


def confine(function: Any, options: Pointer, confined: Confined) -> None:
    if confined is not False:
        call(function, options, NULL if confined is True else c_path(confined))


def locate_confined(given: str | os.PathLike[str]) -> Path:
    """As `locate`. It checks the links that Python follows before the library is told of a folder."""
    name = os.fsdecode(given)
    if is_url(name):
        raise PermissionDeniedError(f"Confined mode needs a local model, and '{name}' is not one")
    start, found = local_path(name), Path(str(locate(name)))
    folder = (found if start.is_relative_to(found) else start).resolve()
    for path in (found, *(found.glob("saved_model.pb*") if found.is_dir() else ())):
        if not Path(os.path.realpath(path)).is_relative_to(folder):
            raise PermissionDeniedError(
                f"Confined mode reads only within {folder}, and '{path}' leads outside it"
            )
    return found


def set_memory_limit(size: int | None) -> None:
    """From now on, what would take this process's resident memory past `size` bytes raises
    `ResourceExhaustedError`. None is no limit."""
    if size is not None and operator.index(size) <= 0:
        raise ValueError(f"A memory limit is a positive number of bytes, or None, but got {size!r}")
    lib.TFC_SetMemoryLimit(size or 0)
