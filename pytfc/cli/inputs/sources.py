"""The files and values that a command line names, each read by the reader of its format."""

from __future__ import annotations

import argparse
import functools
import glob
import gzip
import io
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from pytfc.cli.inputs.cells import CellReader
from pytfc.cli.inputs.json_files import by_key, read_json, starts_as_json
from pytfc.cli.inputs.records import FileBytes, Record, Target
from pytfc.cli.inputs.tables import read_lines, read_table
from pytfc.dtypes import DType

_NUMPY_STARTS = (b"\x93NUMPY", b"PK\x03\x04")
_SUFFIXES = {
    r"np[yz]": "numpy",
    r"json(\.gz)?": "json",
    r"(jsonl|ndjson)(\.gz)?": "jsonl",
    r"csv(\.gz)?": "csv",
    r"(tsv|tab)(\.gz)?": "tsv",
    r"txt(\.gz)?": "text",
    r"tfrec(ords?)?(-\d+-of-\d+)?(\.gz)?": "tfrecord",
}
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")


def _read_numpy(file: IO[bytes], target: Target, key: str) -> Iterator[Record]:
    data = file.read()
    if not data.startswith(_NUMPY_STARTS):
        raise ValueError("This is not a NumPy file")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        arrays = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (zipfile.BadZipFile, SyntaxError, NotImplementedError) as error:
        raise ValueError(f"The file is damaged: {error}") from None
    yield Record(by_key(arrays, target, key))


def _read_tfrecord(file: IO[bytes], target: Target, key: str) -> Iterator[Record]:
    from pytfc.cli.inputs.tfrecord import read_tfrecord

    return read_tfrecord(file, target, key)


def _read_unnamed(file: IO[bytes], target: Target, key: str) -> Iterator[Record]:
    """For a file whose name does not tell its format, as standard input's does not."""
    data = file.read()
    if data.startswith(_NUMPY_STARTS):
        return _read_numpy(io.BytesIO(data), target, key)
    if starts_as_json(data):
        return read_json(io.BytesIO(data), target, key, has_lines=False)
    if re.fullmatch(rb"[^\0-\x08]*", data) and b"\n" in data.rstrip():
        raise ValueError("This is text of several lines. Give its --input-format: csv, tsv, text or bytes")
    return iter([Record({target.require_only_input(key): FileBytes(lambda: data)})])


_READERS: dict[str, Callable[[IO[bytes], Target, str], Iterator[Record]]] = {
    "": _read_unnamed,
    "numpy": _read_numpy,
    "json": functools.partial(read_json, has_lines=False),
    "jsonl": functools.partial(read_json, has_lines=True),
    "csv": functools.partial(read_table, delimiter=","),
    "tsv": functools.partial(read_table, delimiter="\t"),
    "text": read_lines,
    "tfrecord": _read_tfrecord,
}


class Source:
    """What gives records. `key` is the NAME= before it, if any."""

    format = ""
    size = 0
    is_repeatable = True
    is_one_of_many = False
    """Whether a folder or a pattern gave it. Its results have the same form however many files there are."""

    def __init__(self, key: str, name: str) -> None:
        self.key = key
        self.name = name
        self.bytes_read = 0

    def _read(self, target: Target) -> Iterator[Record]:
        raise NotImplementedError

    def records(self, target: Target) -> Generator[Record, None, None]:
        try:
            yield from self._read(target)
        except UnicodeError as error:
            raise ValueError(f"{self.name}: {error}. Give the file's --encoding") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.name}: The file is damaged: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


class Literal(Source):
    """A value on the command line."""

    def __init__(self, key: str, text: str, is_json: bool) -> None:
        super().__init__(key, f"{key}={text:.40}" if key else f"{text:.40}")
        self._text = text
        self._is_json = is_json

    def _read(self, target: Target) -> Iterator[Record]:
        data = os.fsencode(self._text)
        if self._is_json:
            return read_json(io.BytesIO(data), target, self.key, has_lines=False)
        target.check_keys([self.key])
        dtype = target.signature.inputs[self.key].dtype
        value = data if dtype is DType.string else CellReader(None).value(self._text, dtype)
        return iter([Record({self.key: value})])


class File(Source):
    def __init__(self, key: str, name: str, given_format: str | None, is_one_of_many: bool) -> None:
        super().__init__(key, name)
        self.is_one_of_many = is_one_of_many
        self._path = Path(name).expanduser()
        lower = Path(name).name.lower()
        self.is_repeatable = name != "-" and self._path.is_file()
        self.size = self._path.stat().st_size if self.is_repeatable else 0
        by_name = (kind for suffix, kind in _SUFFIXES.items() if re.search(rf"\.{suffix}$", lower))
        self.format = given_format or next(by_name, "bytes" if self._path.suffix else "")
        if lower.endswith(_OTHER_TABLES) and not given_format:
            raise ValueError(f"{name}: Save this table as CSV, or pass it whole with --input-format bytes")

    def _open(self) -> IO[bytes]:
        return sys.stdin.buffer if self.name == "-" else self._path.open("rb")

    def _whole(self) -> bytes:
        with self._open() as file:
            return file.read()

    def _read(self, target: Target) -> Iterator[Record]:
        if self.format == "bytes":
            self.bytes_read = self.size
            yield Record({target.require_only_input(self.key): FileBytes(self._whole)})
            return
        with self._open() as file:
            content: Any = gzip.GzipFile(fileobj=file) if self.name.lower().endswith(".gz") else file
            for record in _READERS[self.format](content, target, self.key):
                self.bytes_read = file.tell() if self.is_repeatable and not file.closed else self.size
                yield record


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _exists(name: str) -> bool:
    return name == "-" or os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (these never raise)


def _in_order(names: Iterator[str]) -> list[str]:
    """Numbers count by their value, so that 2.png comes before 10.png."""
    return sorted(names, key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name))


def _expanded(argument: str, given_format: str | None) -> list[Source]:
    key, separator, name = argument.partition("=")
    if not separator or _exists(argument) or _is_json(argument):
        key = ""
        name = argument
    if not _exists(name):
        if _is_json(name):
            return [Literal(key, name, is_json=True)]
        matches = glob.iglob(os.path.expanduser(name), recursive=True)  # noqa: PTH111, PTH207 (any pattern)
        names = _in_order(match for match in matches if Path(match).is_file())
        if not names:
            advice = (
                f". If it is the value itself, give --value {key or 'NAME'}=TEXT"
                if not Path(name).suffix
                else ""
            )
            raise ValueError(f"{name}: No such file or directory{advice}")
    elif name != "-" and (folder := Path(name).expanduser()).is_dir():
        entries = (entry for entry in folder.rglob("*") if entry.is_file())
        names = _in_order(str(entry) for entry in entries if not _is_clutter(entry.relative_to(folder)))
        if not names:
            raise ValueError(f"{name}: The folder holds no files")
    else:
        return [File(key, name, given_format, is_one_of_many=False)]
    return [File(key, found, given_format, is_one_of_many=True) for found in names]


def _is_clutter(path: Path) -> bool:
    """What systems put into people's folders."""
    return path.name.lower() in ("thumbs.db", "desktop.ini") or any(
        part.startswith(".") for part in path.parts
    )


def sources_of(options: argparse.Namespace) -> list[Source]:
    files = [source for argument in options.files for source in _expanded(argument, options.input_format)]
    return [*files, *(Literal(key, text, is_json=False) for key, text in options.value or ())]
