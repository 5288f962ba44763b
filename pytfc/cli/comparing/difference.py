"""How far one tensor is from another."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pytfc._binding._arrays import Array
from pytfc.dtypes import from_numpy


class Difference(NamedTuple):
    error: float = 0.0
    """The largest difference over the reference's largest magnitude. Infinite where that has no meaning."""
    largest: float = 0.0
    reason: str = ""
    """Why the error is infinite."""

    def __str__(self) -> str:
        return self.reason or f"{self.error:.1e}"


def incomparable(reason: str) -> Difference:
    return Difference(math.inf, math.inf, reason)


def difference(ours: Array, theirs: Array) -> Difference:
    """Only floats may differ at all, and only where both are finite."""
    if ours.shape != theirs.shape:
        return incomparable(f"the shape is {list(ours.shape)}, against {list(theirs.shape)}")
    if not from_numpy(theirs.dtype).has_gradient:
        count = np.count_nonzero(ours != theirs)
        return incomparable(f"{count} of {ours.size} values differ") if count else Difference()
    wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
    ours, theirs = ours.astype(wide), theirs.astype(wide)
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~is_finite], theirs[~is_finite], equal_nan=True):
        return incomparable("a NaN or an infinity differs")
    with np.errstate(over="ignore"):
        largest = float(np.abs(ours[is_finite] - theirs[is_finite]).max(initial=0))
    scale = float(np.abs(theirs[is_finite]).max(initial=0))
    if largest and not scale:
        return Difference(math.inf, largest, f"up to {largest:.1e}, against zeros")
    return Difference(largest / (scale or 1), largest)
