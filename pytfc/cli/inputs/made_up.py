"""Inputs for which no file was given, for the commands that time or compare a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._model._signature import Signature
from pytfc.dtypes import DType

OPEN_SIZE = 64


def with_made_up(
    signature: Signature,
    given: Mapping[str, Array],
    shapes: Mapping[str, Sequence[int]],
    batch: int,
    open_size: int = OPEN_SIZE,
) -> dict[str, Array]:
    """An open first size is `batch`, and any other is `open_size`, unless `shapes` has the whole shape."""
    random = np.random.default_rng(0)
    inputs = dict(given)
    for key in dict.fromkeys([*shapes, *signature.required_inputs()]):
        if key not in signature.inputs:
            raise ValueError(f"There is no input {key!r}. The signature is {signature}")
        if key in inputs:
            continue
        spec = signature.inputs[key]
        declared = (None,) if spec.shape is None else spec.shape
        filled = [
            (open_size if axis else batch) if size is None else size for axis, size in enumerate(declared)
        ]
        shape = shapes.get(key, filled)
        # Zeros and ones are valid as tokens, masks and indices alike.
        numbers = random.random(shape) if spec.dtype.is_floating else random.integers(0, 2, shape)
        is_text = spec.dtype is DType.string
        inputs[key] = np.full(shape, b"", object) if is_text else np.asarray(numbers, spec.dtype)
    return signature.convert_inputs(inputs)
