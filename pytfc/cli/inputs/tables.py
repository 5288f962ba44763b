"""CSV and TSV files, with a column for each input, and text files, with an example on each line."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, NamedTuple

from pytfc.cli.inputs.cells import CellReader, decimal_mark, is_number
from pytfc.cli.inputs.records import Record, Target, lines_of, loose, pick
from pytfc.dtypes import DType

_DELIMITERS = ",;\t|"
# The header is sought in the first lines, and the decimal mark in the first rows.
_LINES_FOR_HEADER, _ROWS_FOR_MARK = 50, 1000
_LONGEST_CELL = 1 << 27


class _Layout(NamedTuple):
    delimiter: str
    skipped_lines: int
    header: list[str]
    """Empty if the file has none."""
    width: int
    columns: dict[str, int | list[int]]
    """For each input, its column, or one for each of its elements."""
    is_padded: bool = False
    """Whether the header has a space after its delimiters, which is then no part of any text."""


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _named_columns(header: list[str], names: Mapping[str, str]) -> dict[str, int | list[int]]:
    places = {cell: index for index, cell in enumerate(header)}
    found: dict[str, int | list[int]] = pick(places, names)
    for key, index in found.items():
        if isinstance(index, int) and header.count(header[index]) > 1:
            raise ValueError(f"The header has two columns for the input {key}")
    places = {loose(cell): index for cell, index in places.items()}
    for key, name in names.items():
        elements = (places.get(loose(f"{name}[{index}]"), -1) for index in itertools.count())
        if key not in found and (indices := list(itertools.takewhile(lambda i: i >= 0, elements))):
            found[key] = indices
    return found


def _named_layout(head: list[str], delimiters: str, names: Mapping[str, str]) -> _Layout | None:
    """The header is the first line that names the most inputs. Any before it are titles."""
    layouts = [
        _Layout(
            delimiter, number + 1, header, len(header), _named_columns(header, names), f"{delimiter} " in line
        )
        for number, line in enumerate(head)
        for delimiter in delimiters
        if (header := _cells(line, delimiter))
    ]
    best = max(layouts, key=lambda layout: len(layout.columns), default=None)
    return best if best and best.columns else None


def _matrix_layout(head: list[str], delimiters: str, target: Target, key: str) -> _Layout | None:
    """For a table of numbers whose rows are as long as the only input's."""
    spec = target.signature.inputs.get(target.only_input(key))
    if spec is None or spec.dtype is DType.string or not spec.shape:
        return None
    sizes = spec.shape[1:] if len(spec.shape) > 1 or spec.shape[0] is None else spec.shape
    number, line = next((number, line) for number, line in enumerate(head) if line.strip())
    # Beside another delimiter, a comma is a decimal mark.
    delimiter = next((mark for mark in delimiters if mark in line and mark != ","), delimiters[0])
    first = _cells(line, delimiter)
    name = target.only_input(key)
    has_header = not any(map(is_number, first))
    if None not in sizes and len(first) != math.prod(size or 0 for size in sizes):
        return None
    if has_header and (None in sizes or not all(first)):
        return None  # One of the columns may be an index or a label.
    columns: int | list[int] = list(range(len(first))) if sizes else 0
    return _Layout(delimiter, number + has_header, first if has_header else [], len(first), {name: columns})


def _layout(head: list[str], delimiter: str, target: Target, key: str) -> _Layout:
    delimiters = target.options.delimiter or delimiter + _DELIMITERS.replace(delimiter, "")
    if not any(line.strip() for line in head):
        raise ValueError("The file is empty")
    if declared := re.fullmatch(r"sep=(.)\s*", head[0]):  # Excel's own line.
        delimiters, head = declared[1], ["", *head[1:]]
    names = target.columns(key)
    if layout := _named_layout(head, delimiters, names):
        used = {
            i for found in layout.columns.values() for i in (found if isinstance(found, list) else [found])
        }
        if unused := [cell for index, cell in enumerate(layout.header) if cell.strip() and index not in used]:
            target.note(f"Columns that no input takes: {', '.join(unused)}")
        if any(line.strip(f"{delimiters} \r\n") for line in head[: layout.skipped_lines - 1]):
            target.note(f"The header is on line {layout.skipped_lines}, so the lines above it are left out")
        return layout
    if any(map(str.strip, head)) and (layout := _matrix_layout(head, delimiters, target, key)):
        target.note(
            f"No column is named after an input, so {target.only_input(key)} takes all {layout.width}"
        )
        return layout
    raise ValueError(
        f"No header names the column {' or '.join(map(repr, names.values()))}. The first line is "
        f"{head[0].rstrip()!r:.200}. "
        "Give --column NAME=HEADER or, for a text on each line, --input-format text"
    )


def _rows(lines: Iterable[str], layout: _Layout, has_quotes: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their numbers as a spreadsheet shows them."""
    reader = csv.reader(
        lines,
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        skipinitialspace=layout.is_padded,
        strict=True,
    )
    for number in itertools.count(layout.skipped_lines + 1):
        try:
            row = next(reader, None)
        except csv.Error as error:
            raise ValueError(
                f"row {number} has a quote that is not closed or not doubled ({error}). If the quotes in "
                "this file are part of its text, give --no-quotes"
            ) from None
        if row is None:
            return
        # In a table of one column, "" is how an empty text is written.
        is_blank = not any(map(str.strip, row)) and not (layout.width == 1 and row == [""])
        if not is_blank and not (layout.width > 1 and row == layout.header):
            yield number, row


def _check_width(number: int, row: list[str], layout: _Layout) -> None:
    named = max((index + 1 for index, cell in enumerate(layout.header) if cell.strip()), default=layout.width)
    if len(row) < named or any(map(str.strip, row[layout.width :])):
        advice = f". Put quotes around a cell that holds {layout.delimiter!r}, or give the --delimiter"
        raise ValueError(
            f"row {number} has {len(row)} cells, but the table has {layout.width} columns{advice}"
        )


def read_table(file: IO[bytes], target: Target, key: str, delimiter: str) -> Iterator[Record]:
    """`delimiter` is the likeliest one. The header tells which it is."""
    csv.field_size_limit(_LONGEST_CELL)
    lines = lines_of(file, target.options.encoding)
    options = target.options
    head = list(itertools.islice(lines, _LINES_FOR_HEADER))
    layout = _layout(head, delimiter, target, key)
    specs = target.signature.inputs
    rows = _rows(itertools.chain(head[layout.skipped_lines :], lines), layout, not options.no_quotes)
    first_rows = list(itertools.islice(rows, _ROWS_FOR_MARK))
    numeric = [
        index
        for name, found in layout.columns.items()
        for index in (found if isinstance(found, list) else [found])
        if specs[name].dtype is not DType.string
    ]
    mark = options.decimal or decimal_mark(row[i] for _, row in first_rows for i in numeric if i < len(row))
    # Semicolons come from the languages that write a thousand as 1.000.
    reader = CellReader(mark, trusts_points=layout.delimiter != ";")

    def value(number: int, row: list[str], index: int, dtype: DType) -> object:
        try:
            return reader.value(row[index], dtype)
        except ValueError as error:
            column = layout.header[index].strip() if layout.header else index + 1
            raise ValueError(f"row {number}, column {column}: {error}") from None

    for number, row in itertools.chain(first_rows, rows):
        _check_width(number, row, layout)
        values = {
            name: [value(number, row, index, specs[name].dtype) for index in found]
            if isinstance(found, list)
            else value(number, row, found, specs[name].dtype)
            for name, found in layout.columns.items()
        }
        yield Record(values, f"row {number}")


def read_lines(file: IO[bytes], target: Target, key: str) -> Iterator[Record]:
    """A blank line between texts is an empty text, so that the results keep their lines' numbers."""
    key = target.require_only_input(key)
    target.check_keys([key])
    dtype = target.signature.inputs[key].dtype
    reader = CellReader(target.options.decimal)
    blanks = range(0)
    for number, ended in enumerate(lines_of(file, target.options.encoding), 1):
        line = ended.rstrip("\r\n")
        if not line or (dtype is not DType.string and not line.strip()):
            blanks = range(blanks.start or number, number + 1)
        elif dtype is DType.string:
            yield from (Record({key: ""}, f"line {blank}") for blank in blanks)
            yield Record({key: line}, f"line {number}")
            blanks = range(0)
        else:
            cells = [line] if line.lstrip().startswith("[") else line.split()
            try:
                values = [reader.value(cell, dtype) for cell in cells]
            except ValueError as error:
                raise ValueError(f"line {number}: {error}. For a table, give --input-format csv") from None
            yield Record({key: values[0] if len(values) == 1 else values}, f"line {number}")
