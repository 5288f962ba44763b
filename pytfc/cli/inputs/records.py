"""What the readers of all formats are given, and what they give."""

from __future__ import annotations

import argparse
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple

from pytfc._binding._arrays import Array
from pytfc._model._model import Model
from pytfc._model._signature import Signature
from pytfc.cli._text import plain


class FileBytes(NamedTuple):
    """A file whose meaning depends on the input that takes it. It is read when it is needed."""

    read: Callable[[], bytes]


class Record(NamedTuple):
    values: dict[str, Any]
    """By the key of their input."""
    row: str = ""
    """Such as "row 3". It is empty for the only record of a file that has no rows."""
    by_rows: bool = False
    """Whether it is a request in TensorFlow Serving's form with "instances"."""


class Fitted(NamedTuple):
    array: Array
    is_row: bool
    """Whether the input has a batch axis before the axes of this array."""


class Target:
    """The model that the files are read for."""

    def __init__(self, model: Model, options: argparse.Namespace, named: set[str]) -> None:
        """`named` are the inputs that the command line gives by name."""
        self.model = model
        self.options = options
        self._named = named
        self._signature: Signature | None = None
        self._notes: set[str] = set()

    @property
    def signature(self) -> Signature:
        """Files hold dense tensors, so a sparse or ragged one goes by its parts."""
        self._signature = self._signature or self.model.signature._by_parts
        return self._signature

    def ask_for(self, key: str) -> None:
        """Takes the signature that a request names, unless the command line names one."""
        if self.options.signature:
            return
        asked = self.model._find(key)._by_parts
        if self._signature and self._signature.key != asked.key:
            raise ValueError(
                f"It asks for the signature {key}, but another file is for {self._signature.key}"
            )
        self._signature = asked

    def check_keys(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self.signature.inputs:
                raise ValueError(f"There is no input {key!r}. The signature is {self.signature}")

    def columns(self, key: str) -> dict[str, str]:
        """The inputs that a file may give, each with the name of its column. `key` is the file's NAME=."""
        inputs = self.signature.inputs
        renamed = dict(self.options.column or ())
        self.check_keys(filter(None, [key, *renamed]))
        keys = [key] if key else [name for name in inputs if name not in self._named]
        return {name: renamed.get(name, name) for name in keys}

    def only_input(self, key: str) -> str:
        """The input of a file that names none, or "" if that is not clear."""
        required = self.signature.required_inputs()
        keys = [key] if key else [name for name in required if name not in self._named] or required
        return keys[0] if len(keys) == 1 else ""

    def require_only_input(self, key: str) -> str:
        if found := self.only_input(key):
            return found
        raise ValueError(f"Say which input this is, as NAME=FILE. The signature is {self.signature}")

    def note(self, text: str) -> None:
        """Tells the user, once, of something that the results depend on."""
        if text not in self._notes:
            self._notes.add(text)
            print(f"pytfc: {plain(text)}", file=sys.stderr)


def loose(name: str) -> str:
    """A name without what people vary: its case, and the spaces and marks between its words."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def pick(fields: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """The value of each input that the fields hold."""
    found = {key: fields[name] for key, name in columns.items() if name in fields}
    for key in [key for key in columns if key not in found]:
        names = [
            name for name in fields if loose(name) == loose(columns[key]) and name not in columns.values()
        ]
        if len(names) > 1:
            raise ValueError(f"Both {names[0]!r} and {names[1]!r} could be the input {key}")
        if names:
            found[key] = fields[names[0]]
    return found


def lines_of(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    """With their line ends."""
    text = io.TextIOWrapper(file, encoding or "utf-8-sig", "surrogateescape", newline="")
    for number, line in enumerate(text, 1):
        if re.search("[\0\udc80-\udcff]", line):
            raise ValueError(
                f"line {number} is not {encoding or 'UTF-8'} text. Save the file as UTF-8, or give its "
                "--encoding, such as cp1252 or utf-16"
            )
        yield line
