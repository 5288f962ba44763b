"""Numbers, truth values and lists, as spreadsheets and people write them."""

from __future__ import annotations

import decimal
import json
import re
from collections.abc import Iterable
from typing import Any

from pytfc.dtypes import DType

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OTHER_MARK = {".": ",", ",": "."}
_SPECIAL = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_LARGEST_INTEGER = 2**64


def _pattern(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]} '][0-9]{{3}})+"
    return re.compile(
        rf"[+-]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]{{1,4}})?"
    )


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}


def _tidied(cell: str) -> str:
    cell = cell.strip()
    return cell if cell.isascii() else re.sub(r"\s", " ", cell).replace("\N{MINUS SIGN}", "-")


def _readings(text: str) -> dict[str, str]:
    """The number in plain form, for each decimal mark with which the text is one."""
    marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
    return {mark: re.sub(f"[{_OTHER_MARK[mark]} ']", "", text).replace(",", ".") for mark in marks}


def is_number(cell: str) -> bool:
    return bool(_readings(_tidied(cell)) or _SPECIAL.fullmatch(cell.strip()))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that leaves no doubt, as 1,5 does and 1,500 does not."""
    readings = (_readings(_tidied(cell)) for cell in cells)
    return next((next(iter(found)) for found in readings if len(found) == 1), None)


class CellReader:
    def __init__(self, mark: str | None = ".", trusts_points: bool = True) -> None:
        """With no `mark`, 1,234 is ambiguous, and so is 1.234 unless it `trusts_points`."""
        self._mark = mark
        self._trusts_points = trusts_points

    def _number(self, cell: str) -> str:
        text = _tidied(cell)
        if (text.isascii() and text.isdigit()) or _SPECIAL.fullmatch(text):
            return text
        readings = _readings(text)
        if not readings:
            raise ValueError(f"{cell!r:.60} is not a number" if text else "it is empty, but must be a number")
        if self._mark is None and len(readings) == 1:
            (self._mark,) = readings
        if self._mark is None and len(set(readings.values())) > 1:
            if not self._trusts_points or "," in text:
                raise ValueError(
                    f"{cell!r} could be {' or '.join(readings.values())}. Give the --decimal mark, . or ,"
                )
            self._mark = "."
        mark = self._mark or "."
        if mark not in readings:
            raise ValueError(f"{cell!r} is not a number with the decimal mark {mark!r}")
        return readings[mark]

    def value(self, cell: str, dtype: DType) -> Any:
        """Text stays as it is. For any other type, a cell may also hold a list in JSON."""
        if dtype is DType.string:
            return cell
        if cell.lstrip().startswith("["):
            try:
                return json.loads(cell)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{cell!r:.60} is not a list in JSON: {error}") from None
        word = cell.strip().casefold()
        if dtype is DType.bool_ or word in ("true", "false"):
            if word not in _TRUTHS:
                raise ValueError(f"{cell!r:.60} is neither true nor false")
            return _TRUTHS[word]
        number = decimal.Decimal(self._number(cell))
        if number.is_finite() and abs(float(number)) == float("inf"):
            raise ValueError(f"{cell!r:.60} is out of range")
        # A float would round a large integer.
        is_whole = dtype.is_integer and number.is_finite() and number == number.to_integral_value()
        return int(number) if is_whole and abs(number) < _LARGEST_INTEGER else float(number)
