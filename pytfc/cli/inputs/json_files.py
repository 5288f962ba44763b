"""JSON: a request in TensorFlow Serving's form, a bare value, a list of records, or JSON Lines."""

from __future__ import annotations

import base64
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from pytfc.cli.inputs.records import Record, Target, pick

_CHUNK = 1 << 16
# A value that ends this near the end of what has been read may go on, as a number does.
_MARGIN = 64
_SPACE = re.compile(r"\s*")
_RECORDS = re.compile(r'\[\s*\{\s*(?!\s|"b64")')


def _decode_object(fields: dict[str, Any]) -> Any:
    if fields.keys() != {"b64"}:
        return fields
    try:
        text = "".join(fields["b64"].split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except (ValueError, AttributeError) as error:
        raise ValueError(f'A "b64" value is not Base64: {error}') from None


_DECODER = json.JSONDecoder(object_hook=_decode_object)


class _Scanner:
    """Reads one value after another, and holds little more than the present one."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._has_ended = False
        self.line = 1

    def _read_more(self) -> None:
        more = self._text.read(max(_CHUNK, 3 * (len(self._buffer) - self._at)))
        self._buffer, self._at, self._has_ended = self._buffer[self._at :] + more, 0, not more

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or self._has_ended:
                return self._buffer[self._at : self._at + 1]
            self._read_more()

    def is_at_records(self) -> bool:
        return bool(self.peek() and _RECORDS.match(self._buffer, self._at))

    def take(self, choices: str) -> str:
        found = self.peek()
        if not found or found not in choices:
            raise ValueError(f"line {self.line}: Expecting {' or '.join(map(repr, choices))}")
        self._advance(self._at + 1)
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                if end + _MARGIN < len(self._buffer) or self._has_ended:
                    self._advance(end)
                    return value
            except json.JSONDecodeError as error:
                may_go_on = error.pos + _MARGIN >= len(self._buffer) or error.msg.startswith("Unterminated")
                if self._has_ended or not may_go_on:
                    self._advance(error.pos)
                    raise ValueError(f"{error.msg.removesuffix(' at')} on line {self.line}") from None
            except RecursionError:
                raise ValueError("The JSON is nested too deeply") from None
            self._read_more()


def _scanner(file: IO[bytes], encoding: str | None) -> _Scanner:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    return _Scanner(io.TextIOWrapper(buffered, encoding or json.detect_encoding(buffered.peek(4)[:4])))


def starts_as_json(data: bytes) -> bool:
    """Whether a file without a suffix is one value, or starts with a list or an object."""
    try:
        scanner = _scanner(io.BytesIO(data), None)
        return isinstance(scanner.value(), dict | list) or not scanner.peek()
    except ValueError:
        return False


def _columns(instances: Any) -> Any:
    if not isinstance(instances, list) or not instances:
        raise ValueError('"instances" must be a list with an item for each row')
    if not any(isinstance(row, dict) for row in instances):
        return instances
    for number, row in enumerate(instances):
        if not isinstance(row, dict) or row.keys() != instances[0].keys():
            raise ValueError(f"Instance {number} does not have the same inputs as the first")
    return {key: [row[key] for row in instances] for key in instances[0]}


def by_key(inputs: Any, target: Target, key: str) -> dict[str, Any]:
    """`inputs` is all that a file holds: a dict by the keys of inputs, or one value."""
    if isinstance(inputs, dict):
        if key in inputs:
            return {key: inputs[key]}
        # np.savez(file, array) makes up a name, as do people who do not know the signature.
        is_unnamed = inputs.keys() == {"arr_0"} and "arr_0" not in target.signature.inputs
        if len(inputs) != 1 or not (key or is_unnamed):
            if key:
                raise ValueError(f"It holds {', '.join(inputs) or 'nothing'}, but no {key}")
            return inputs
        (inputs,) = inputs.values()
    return {target.require_only_input(key): inputs}


def _request(body: Any, target: Target, key: str) -> Record:
    forms = {"instances", "inputs"} & body.keys() if isinstance(body, dict) else set()
    if forms and isinstance(body.get("signature_name"), str) and body["signature_name"]:
        target.ask_for(body["signature_name"])
    # A bare object of inputs may have one that is called "inputs".
    if not forms or (len(body) > 1 and body.keys() <= target.signature.inputs.keys()):
        return Record(by_key(body, target, key))
    if len(forms) > 1:
        raise ValueError('A request has "instances" or "inputs", not both')
    by_rows = "instances" in body
    inputs = _columns(body["instances"]) if by_rows else body["inputs"]
    values = by_key(inputs, target, key)
    specs = target.signature.inputs
    if values.keys() & specs.keys() and (unused := [name for name in values if name not in specs]):
        target.note(f"Keys that no input takes: {', '.join(unused)}")
        values = {name: value for name, value in values.items() if name in specs}
    return Record(values, by_rows=by_rows)


def _list_items(scanner: _Scanner) -> Iterator[tuple[str, Any]]:
    scanner.take("[")
    for number in itertools.count(1):
        yield f"record {number}", scanner.value()
        if scanner.take(",]") == "]":
            break
    if scanner.peek():
        raise ValueError(f"line {scanner.line} has more after the end of the list")


def _line_items(scanner: _Scanner) -> Iterator[tuple[str, Any]]:
    while scanner.peek():
        yield f"line {scanner.line}", scanner.value()


def read_json(file: IO[bytes], target: Target, key: str, has_lines: bool) -> Iterator[Record]:
    """A file with several values is JSON Lines, whatever its name. With `has_lines`, one value is too."""
    scanner = _scanner(file, target.options.encoding)
    items = _list_items(scanner) if scanner.is_at_records() else _line_items(scanner)
    first = next(items, None)
    if first is None:
        raise ValueError("The file is empty")
    if not has_lines and not scanner.peek() and first[0].startswith("line"):
        yield _request(first[1], target, key)
        return
    columns = target.columns(key)
    only_input = target.only_input(key)
    for row, item in itertools.chain([first], items):
        if not isinstance(item, dict):
            values = {only_input or target.require_only_input(key): item}
        elif not (values := pick(item, columns)):
            if len(item) != 1 or not only_input or (row != first[0] and item.keys() != first[1].keys()):
                raise ValueError(
                    f"{row} has none of the keys {', '.join(columns.values())}. Give --column NAME=KEY"
                )
            values = {only_input: next(iter(item.values()))}
        yield Record(values, row)
