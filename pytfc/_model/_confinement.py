"""Limits on the files and the memory that a model may use. The library enforces them."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pytfc._binding import _proto
from pytfc._binding._calls import NULL, Pointer, c_path, call, ffi, lib
from pytfc._model._files import local_path, locate
from pytfc._model._url_path import is_url
from pytfc.errors import PermissionDeniedError

# False, or True for no files at all, or the folder that may be read.
Confined: TypeAlias = bool | str | os.PathLike[str]
Folders: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# The ops whose kernels use CONFINE_AS_MARKED, and the datasets that use files.
FILE_OPS = (
    b"CacheDataset",
    b"CacheDatasetV2",
    b"CreateSummaryFileWriter",
    b"FixedLengthRecordDataset",
    b"FixedLengthRecordDatasetV2",
    b"InitializeTableFromTextFile",
    b"InitializeTableFromTextFileV2",
    b"MatchingFiles",
    b"MergeV2Checkpoints",
    b"PrintV2",
    b"ReadFile",
    b"Restore",
    b"RestoreSlice",
    b"RestoreV2",
    b"SaveV2",
    b"TFRecordDataset",
    b"TFRecordDatasetV2",
    b"TextLineDataset",
    b"WriteFile",
)


def limit_files(options: Pointer, folders: Folders) -> list[bytes]:
    """Limits a session to its model's files and these folders. Gives their absolute paths."""
    names = map(os.fsdecode, [folders] if isinstance(folders, str | os.PathLike) else folders or ())
    # "/" grants everything. On Windows, its absolute path would be only one drive.
    grants = [c_path(n if is_url(n) or n in ("", "/") else local_path(n).absolute()) for n in names]
    call(
        lib.TFC_SessionOptionsLimitFiles, options, [ffi.new("char[]", g) for g in grants] or NULL, len(grants)
    )
    return grants


def mark_file_ops(function_def: bytes, folders: Sequence[bytes]) -> bytes:
    """Makes a function's file ops carry a model's limits: its own folder, and then its grants."""
    mark = _proto.encode("NodeDef", {"attr": {"_files": {"list": {"s": folders}}}})

    def uses_files(encoded: bytes) -> bool:
        return any(name in encoded for name in FILE_OPS)

    if not uses_files(function_def):
        return function_def
    return _proto.edit(function_def, {3: lambda node: node + mark if uses_files(node) else node})


def confine(function: Any, options: Pointer, confined: Confined) -> None:
    if confined is not False:
        call(function, options, NULL if confined is True else c_path(confined))


def locate_confined(given: str | os.PathLike[str]) -> Path:
    """As `locate`. It checks the links that Python follows before the library is told of a folder."""
    name = os.fsdecode(given)
    if is_url(name):
        raise PermissionDeniedError(f"Confined mode needs a local model, and '{name}' is not one")
    start = local_path(name)
    found = Path(str(locate(name)))
    folder = (start if start.is_dir() and not start.is_relative_to(found) else found).resolve()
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
