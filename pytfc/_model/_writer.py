"""Writing a SavedModel so that its folder is at all times the whole old model or the whole new one."""

from __future__ import annotations

import ctypes
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from pytfc._model._url_path import ModelPath
from pytfc.errors import AlreadyExistsError

# The fingerprint covers the old weights. Loaders do without it.
_REPLACED = ("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "variables", "assets")
_FROM_CURRENT_FOLDER, _EXCHANGE = -100, 2


def _copy(source: ModelPath, target: Path) -> None:
    """Without the permissions, since models often lie in read-only places."""
    if source.is_dir():
        target.mkdir()
        for entry in source.iterdir():
            _copy(entry, target / entry.name)
    else:
        with source.open("rb") as original, target.open("wb") as copy:
            shutil.copyfileobj(original, copy)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _exchange(new: Path, old: Path) -> None:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename and not rename(_FROM_CURRENT_FOLDER, bytes(new), _FROM_CURRENT_FOLDER, bytes(old), _EXCHANGE):
        return
    # This file system cannot do it in one step.
    aside = old.rename(new.with_name("old"))
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise


def write(
    target: Path, file_name: str, contents: bytes, source: ModelPath, write_checkpoint: Callable[[Path], None]
) -> None:
    """Takes the assets from `source`. Files in `target` that are no part of a model stay."""
    target = target.expanduser().resolve()
    is_model = any((target / name).is_file() for name in _REPLACED[:2])
    if target.exists() and not is_model and (not target.is_dir() or any(target.iterdir())):
        raise AlreadyExistsError(f"{target} exists, and is neither a SavedModel nor an empty folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pytfc-", dir=target.parent) as work:
        new = Path(work, "new")
        (new / "variables").mkdir(parents=True)
        (new / file_name).write_bytes(contents)
        write_checkpoint(new / "variables/variables")
        for entry in target.iterdir() if is_model else ():
            if entry.is_symlink() and entry.name not in _REPLACED:
                (new / entry.name).symlink_to(entry.readlink())
            elif entry.name not in _REPLACED:
                _copy(entry, new / entry.name)
        for name in "assets", "assets.extra":
            if (source / name).exists() and not (new / name).exists():
                _copy(source / name, new / name)
        for path in (*new.rglob("*"), new):
            if not path.is_symlink():
                _flush(path)
        if is_model:
            _exchange(new, target)
        else:
            new.rename(target)
    _flush(target.parent)
