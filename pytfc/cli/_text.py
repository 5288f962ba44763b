"""Pieces of what the commands print."""

from collections.abc import Sequence

_PARTS_SHOWN = 3


def plain(name: str) -> str:
    """A name from the model, without the control characters that a terminal would obey."""
    return name if name.isprintable() else repr(name)


def readable_size(size: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" ", "  ".join(map(str.ljust, row, widths)).rstrip())


def short_name(name: str, others: Sequence[str] = ()) -> str:
    """The end of a node's name, without the calls that it is nested in, unless `others` end alike."""
    parts = name.split("/")
    ends = ("/".join(parts[-count:]) for count in range(_PARTS_SHOWN, len(parts)))
    rivals = [other for other in others if other != name]
    return next((end for end in ends if not any(other.endswith(f"/{end}") for other in rivals)), name)
