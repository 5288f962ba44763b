"""Fits values to a signature's inputs, and gathers examples into batches."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pytfc._binding._arrays import Array, ConversionError, to_array
from pytfc._eager._spec import TensorSpec, describe, shapes_fit
from pytfc._model._signature import Signature
from pytfc.cli.inputs.cells import CellReader
from pytfc.cli.inputs.records import FileBytes, Fitted, Target
from pytfc.dtypes import DType

_DEFAULT_BATCH = 32
# A batch ends early at this size, so that large examples take no more memory than small ones.
_LARGEST_BATCH_BYTES = 1 << 26


class Example(NamedTuple):
    values: dict[str, Fitted]
    place: str
    """Such as "table.csv, row 3"."""
    file: str


class Batch(NamedTuple):
    inputs: dict[str, Array]
    examples: list[Example]
    """Empty for a request, which the model takes as it is."""
    rows: int = 0
    """Of each output: the examples, and any that fill a fixed size. With 0, one example has it all."""

    @property
    def place(self) -> str:
        return " to ".join(dict.fromkeys(example.place for example in self.examples[:1] + self.examples[-1:]))

    def rows_of(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs with a first axis for the examples."""
        if not self.rows:
            return {key: array[None] for key, array in outputs.items()}
        for key, array in outputs.items():
            if array.shape[:1] != (self.rows,):
                raise ValueError(
                    f"The output {key} has the shape {list(array.shape)}, and so no row for each of "
                    f"{self.rows} examples. Give --no-batch to run each alone, and keep its outputs whole"
                )
        return {key: array[: len(self.examples)] for key, array in outputs.items()}


def _converted(key: str, value: Any, spec: TensorSpec) -> Array:
    try:
        if isinstance(value, str):
            value = CellReader(None).value(value, spec.dtype)
        return to_array(value, spec.dtype)[0]
    except (ConversionError, ValueError) as error:
        raise ValueError(f"Input {key!r} is {spec}: {error}") from None


def _decoded(key: str, file: FileBytes, target: Target) -> Fitted:
    spec = target.signature.inputs[key]
    if spec.dtype is DType.string:
        rank = len(spec.shape or ())
        return Fitted(np.array(file.read(), object).reshape([1] * (rank - 1)), is_row=rank > 0)
    from pytfc.cli.inputs import media

    array, is_row = media.decode(file.read(), spec, target)
    return Fitted(_converted(key, array, spec), is_row)


def fit_example(key: str, value: Any, target: Target) -> Fitted:
    """Takes a value as a row of its input where it can be one, and else as the whole input."""
    if isinstance(value, FileBytes):
        return _decoded(key, value, target)
    spec = target.signature.inputs[key]
    array = _converted(key, value, spec)
    shape = spec.shape
    if shape is None:
        return Fitted(array, is_row=True)
    # A vector of fixed length is more likely one value than a batch.
    row = shape[1:] if len(shape) > 1 or shape in ((None,), (1,)) else None
    if row is not None and shapes_fit(array.shape, row):
        return Fitted(array, is_row=True)
    if shapes_fit(array.shape, shape):
        return Fitted(array, is_row=False)
    if row is not None and array.ndim <= 1 and array.size == math.prod(size or 1 for size in row):
        return Fitted(array.reshape([size or 1 for size in row]), is_row=True)
    raise ValueError(f"Input {key!r} is {spec}, which {describe(spec.dtype, array.shape)} does not fit")


def fit_request(key: str, value: Any, target: Target, by_rows: bool) -> Array:
    """Takes a value as the whole input. Unless it came `by_rows`, it may also be one example."""
    spec = target.signature.inputs[key]
    if not isinstance(value, FileBytes):
        value = _converted(key, value, spec)
        if value.ndim == 1 and spec.shape is not None and spec.shape[1:] == (1,):
            return np.asarray(value)[:, None]
        if by_rows or shapes_fit(value.shape, spec.shape):
            return np.asarray(value)
    array, is_row = fit_example(key, value, target)
    return array[None] if is_row else array


def _fixed_size(example: Example, signature: Signature) -> int | None:
    shapes = [signature.inputs[key].shape for key, value in example.values.items() if value.is_row]
    return next((shape[0] for shape in shapes if shape and shape[0]), None)


def _outputs_have_rows(signature: Signature, fixed_size: int | None) -> bool:
    shapes = [spec.shape for spec in signature.outputs.values()]
    return all(shape is None or shape[:1] in ((None,), (fixed_size,)) for shape in shapes)


def _stacked(examples: list[Example], size: int, shared: Mapping[str, Fitted]) -> dict[str, Array]:
    """The last example fills what a fixed batch size leaves over."""
    rows = [{**shared, **example.values} for example in examples]
    rows += rows[-1:] * (size - len(rows))
    return {
        key: np.stack([row[key].array for row in rows]) if v.is_row else v.array for key, v in rows[0].items()
    }


def batches(examples: Iterable[Example], shared: Mapping[str, Fitted], target: Target) -> Iterator[Batch]:
    """Examples that follow each other run together while their shapes agree. `shared` goes with each."""

    def form(example: Example) -> dict[str, Any]:
        return {key: (value.array.shape, value.is_row) for key, value in example.values.items()}

    signature = target.signature
    options = target.options
    for _, run in itertools.groupby(examples, form):
        for first in run:
            fixed = _fixed_size(first, signature)
            are_rows = all(value.is_row for value in first.values.values())
            has_rows = are_rows and not options.no_batch and _outputs_have_rows(signature, fixed)
            row_bytes = sum(value.array.nbytes for value in first.values.values())
            size = fixed or min(options.batch or _DEFAULT_BATCH, 1 + _LARGEST_BATCH_BYTES // (row_bytes or 1))
            members = [first, *itertools.islice(run, size - 1 if has_rows else 0)]  # noqa: B031 (it goes on)
            size = fixed or len(members)
            yield Batch(_stacked(members, size, shared), members, size if has_rows else 0)
