"""A loaded model and the files that the command line gives for its inputs."""

import argparse
import io
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._eager._spec import TensorSpec
from pytfc._graph._steps import Step
from pytfc._model._info import choose_signature
from pytfc._model._model import Model, Signature, load
from pytfc.cli import _media, _rest
from pytfc.cli._rest import Request
from pytfc.dtypes import DType
from pytfc.errors import Error

_OPEN_SIZE = 64
_NUMPY_STARTS = (b"\x93NUMPY", b"PK\x03\x04")


class _Raw(NamedTuple):
    """A file whose meaning depends on the input that takes it."""

    data: bytes


def _read_numpy(data: bytes) -> Any:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, NotImplementedError) as error:
        raise ValueError(f"The file is damaged: {error}") from None


def _read(name: str) -> Request:
    path = Path(name).expanduser()
    data = sys.stdin.buffer.read() if name == "-" else path.read_bytes()
    suffix = path.suffix.lower()
    if data.startswith(_NUMPY_STARTS):
        return Request(_read_numpy(data))
    if suffix in (".npy", ".npz"):
        raise ValueError("This is not a NumPy file")
    try:
        return _rest.parse(data) if suffix in (".json", "") else Request(_Raw(data))
    except ValueError:
        if suffix:
            raise
        return Request(_Raw(data))


def _fit(value: Any, spec: TensorSpec, options: argparse.Namespace) -> Any:
    if not isinstance(value, _Raw):
        return value
    if spec.dtype is DType.string:
        return np.array(value.data, object).reshape([1] * len(spec.shape or ()))
    if _media.is_image(value.data):
        return _media.image(value.data, spec, options.pixels)
    if _media.is_wav(value.data):
        return _media.sound(value.data, spec)
    raise ValueError("This is not a .npy, .npz, JSON, PNG, JPEG, GIF, BMP or WAV file")


def _by_key(key: str, inputs: Any, signature: Signature) -> dict[str, Any]:
    if isinstance(inputs, dict):
        if key in inputs:
            return {key: inputs[key]}
        # np.savez(file, array) makes up a name, as do people who do not know the signature.
        if len(inputs) != 1 or (not key and (inputs.keys() != {"arr_0"} or "arr_0" in signature.inputs)):
            if key:
                raise ValueError(f"It holds {', '.join(inputs) or 'nothing'}, but no {key}")
            return inputs
        (inputs,) = inputs.values()
    keys = [key] if key else signature.required_inputs()
    if len(keys) != 1:
        raise ValueError(f"Say which input this is, as NAME=FILE. The signature is {signature}")
    return {keys[0]: inputs}


def _split(argument: str) -> tuple[str, str]:
    key, separator, name = argument.partition("=")
    return (key, name) if separator and not Path(argument).exists() else ("", argument)


def _in_file(name: str, error: Exception) -> ValueError:
    return ValueError(f"{name}: {error}")


class Job(NamedTuple):
    model: Model
    signature: Signature
    inputs: dict[str, Any]
    by_rows: bool
    """Whether a JSON request came as rows."""


def open_job(options: argparse.Namespace) -> Job:
    requests = []
    for key, name in map(_split, options.files):
        try:
            requests.append((key, name, _read(name)))
        except ValueError as error:
            raise _in_file(name, error) from None
    names = "tags", "inputs", "outputs", "threads", "timeout", "confined"
    settings = {name: getattr(options, name) for name in names}
    model = load(options.model, files=options.grants or (), **settings)
    asked = options.signature or next((r.signature for _, _, r in requests if r.signature), None)
    signature = model.signatures[choose_signature(model.signatures, asked)]
    inputs: dict[str, Any] = {}
    for given_key, name, request in requests:
        try:
            for key, value in _by_key(given_key, request.inputs, signature).items():
                if key in inputs:
                    raise ValueError(f"The input {key} is given twice")
                inputs[key] = (
                    _fit(value, signature.inputs[key], options) if key in signature.inputs else value
                )
        except (ValueError, Error) as error:
            raise _in_file(name, error) from None
    return Job(model, signature, inputs, any(request.by_rows for _, _, request in requests))


def make_up_inputs(job: Job, options: argparse.Namespace) -> dict[str, Array]:
    """The job's inputs as arrays, and made-up ones where no file was given."""
    signature, shapes, random = job.signature, dict(options.shape or ()), np.random.default_rng(0)
    inputs = dict(job.inputs)
    for key in dict.fromkeys([*shapes, *signature.required_inputs()]):
        if key in inputs or key not in signature.inputs:
            inputs.setdefault(key, None)
            continue
        spec = signature.inputs[key]
        declared = (None,) if spec.shape is None else spec.shape
        shape = shapes.get(
            key,
            [
                size if size is not None else _OPEN_SIZE if axis else options.batch
                for axis, size in enumerate(declared)
            ],
        )
        # Zeros and ones are valid as tokens, masks and indices alike.
        numbers = random.random(shape) if spec.dtype.is_floating else random.integers(0, 2, shape)
        inputs[key] = (
            np.full(shape, b"", object) if spec.dtype is DType.string else np.asarray(numbers, spec.dtype)
        )
    return signature.convert_inputs(inputs)


def trace(job: Job, inputs: dict[str, Array]) -> list[Step]:
    feeds = {job.signature.inputs[key].name: value for key, value in inputs.items()}
    return job.model.session.trace(
        [s.name for s in job.signature.outputs.values() if s.name not in feeds], feeds
    )
