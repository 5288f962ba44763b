from typing import Any

ffi: Any
lib: Any

def bind(path: str, /) -> None:
    """Loads the core, and points `lib` at its functions."""

def untracked(value: Any, /) -> Any:
    """Hides `value` from the cycle collector, so that only the loss of its last reference finalizes it."""

def lend(value: object, /) -> int:
    """Keeps `value` alive until `lib.pytfc_end_loan` is called with the result as its last argument."""

def borrowed(address: int, /) -> Any:
    """The object that `lend` gave this address for, while the loan lasts."""
