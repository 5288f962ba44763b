"""The formats in which `pytfc run` writes results. Each takes a batch of rows at a time."""

from __future__ import annotations

import base64
import contextlib
import csv
import io
import json
import re
import tempfile
import types
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, TypeAlias

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._eager._spec import TensorSpec

Outputs: TypeAlias = Mapping[str, Array]
# A spreadsheet runs a cell that starts so as a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_WIDEST_SHEET = 16384


def _string(value: bytes, is_binary: bool) -> Any:
    if not is_binary:
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return {"b64": base64.b64encode(value).decode()}


def _plain(key: str, array: Array) -> Any:
    if array.dtype == object:
        items = [_string(item, key.endswith("_bytes")) for item in array.flat]
        return np.array(items, object).reshape(array.shape).tolist()
    if array.dtype.kind == "c":
        return _plain(key, np.stack([array.real, array.imag], axis=-1))
    if array.dtype.kind == "f" and array.itemsize < 8:
        # By way of the shortest text that reads back the same, so that 0.1 is not 0.10000000149011612.
        return array.astype(str).astype(np.float64).tolist()
    return array.tolist()


def _json(value: Any) -> str:
    # Some readers end a line at these, which JSON leaves as they are.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _rows(outputs: Outputs) -> list[dict[str, Any]]:
    columns = [_plain(key, array) for key, array in outputs.items()]
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def has_rows(outputs: Outputs) -> bool:
    lengths = {array.shape[:1] for array in outputs.values()}
    return len(lengths) == 1 and lengths != {()}


def write_response(file: IO[bytes], outputs: Outputs, by_rows: bool) -> None:
    """In the form of TensorFlow Serving's REST API."""
    if by_rows and has_rows(outputs):
        write_predictions(file, [outputs])
        return
    values = {key: _plain(key, array) for key, array in outputs.items()}
    form = "predictions" if by_rows and len(values) == 1 else "outputs"
    file.write(f"{_json({form: next(iter(values.values())) if len(values) == 1 else values})}\n".encode())


def write_predictions(file: IO[bytes], batches: Iterable[Outputs]) -> None:
    start = separator = b'{"predictions": ['
    for outputs in batches:
        for row in _rows(outputs):
            file.write(separator + _json(next(iter(row.values())) if len(row) == 1 else row).encode())
            separator = b", "
    file.write(start + b"]}\n" if separator is start else b"]}\n")


def write_json_lines(file: IO[bytes], batches: Iterable[Outputs]) -> None:
    for outputs in batches:
        file.write("".join(f"{_json(row)}\n" for row in _rows(outputs)).encode())
        file.flush()


def _cell(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError(f"Output {key!r} has binary strings, which CSV cannot hold. Write JSON Lines")
    if isinstance(value, list):
        return _json(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _spread_shape(array: Array, spec: TensorSpec | None) -> tuple[int, ...] | None:
    """The shape of a row if it is always the same, so that each element can have a column."""
    shape = array.shape[1:]
    declared = () if spec is None else spec.shape
    is_fixed = declared is not None and shape in (declared, declared[1:], (1, *declared[1:]))
    return shape if is_fixed and 0 < np.prod(shape) <= _WIDEST_SHEET and array.dtype.kind != "c" else None


def write_csv(file: IO[bytes], batches: Iterable[Outputs], specs: Mapping[str, TensorSpec]) -> None:
    """Any other output is a list in JSON, in one cell."""
    shapes: dict[str, tuple[int, ...] | None] = {}
    for outputs in batches:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        if not shapes:
            shapes = {key: _spread_shape(array, specs.get(key)) for key, array in outputs.items()}
            counts = {key: int(np.prod(shape or ())) for key, shape in shapes.items()}
            names = [key if n == 1 else f"{key}[{i}]" for key, n in counts.items() for i in range(n)]
            writer.writerow([_cell(name, name) for name in names])
        for key, shape in shapes.items():
            if shape is not None and outputs[key].shape[1:] != shape:
                raise ValueError(f"The rows of output {key!r} differ in shape. Write JSON Lines")
        flat = {
            key: array[:, None] if shapes[key] is None else array.reshape(len(array), counts[key])
            for key, array in outputs.items()
        }
        writer.writerows([_cell(key, item) for key in row for item in row[key]] for row in _rows(flat))
        file.write(text.getvalue().encode())
        file.flush()


def _storable(key: str, array: Array) -> Array:
    """NumPy's files hold neither objects nor the types of ml_dtypes."""
    if array.dtype == object and any(item.endswith(b"\0") for item in array.flat):
        raise ValueError(
            f"Output {key!r} has a string that ends in a NUL byte, which NumPy's files would drop. Write JSON"
        )
    return array.astype({"O": np.bytes_, "V": np.float32}.get(array.dtype.kind, array.dtype), copy=False)


class _Spool:
    """The batches of one output, kept in a temporary file until their count and their type are known."""

    def __init__(self, key: str, file: IO[bytes]) -> None:
        self._key = key
        self._file = file
        self._batches = 0
        self._shape: tuple[int, ...] = ()
        self._dtype: np.dtype[Any] = np.dtype(bool)

    def add(self, given: Array) -> None:
        array = _storable(self._key, given)
        if not self._batches:
            self._shape = array.shape
            self._dtype = array.dtype
        elif array.shape[1:] == self._shape[1:]:
            self._shape = self._shape[0] + len(array), *self._shape[1:]
            self._dtype = np.promote_types(self._dtype, array.dtype)
        else:
            raise ValueError(f"The rows of output {self._key!r} differ in shape. Write JSON Lines")
        np.save(self._file, array)
        self._batches += 1

    def write(self, file: IO[bytes]) -> None:
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": self._shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file.seek(0)
        for _ in range(self._batches):
            file.write(np.load(self._file).astype(self._dtype, copy=False).tobytes())


@contextlib.contextmanager
def _spooled(batches: Iterable[Outputs]) -> Iterator[dict[str, _Spool]]:
    with contextlib.ExitStack() as stack:
        spools: dict[str, _Spool] = {}
        for outputs in batches:
            for key, array in outputs.items():
                if key not in spools:
                    spools[key] = _Spool(key, stack.enter_context(tempfile.TemporaryFile()))
                spools[key].add(array)
        yield spools


def write_npy(file: IO[bytes], batches: Iterable[Outputs]) -> None:
    with _spooled(batches) as spools:
        (spool,) = spools.values()
        spool.write(file)


def write_npz(file: IO[bytes], batches: Iterable[Outputs]) -> None:
    # Given a file that can seek, zipfile would go back in it, which fails on a device or in append mode.
    stream: Any = types.SimpleNamespace(write=file.write, flush=file.flush)
    with _spooled(batches) as spools, zipfile.ZipFile(stream, "w") as archive:
        for key, spool in spools.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                spool.write(member)
