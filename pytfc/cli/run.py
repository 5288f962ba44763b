"""`pytfc run`."""

import argparse
import io
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pytfc._binding._arrays import Array
from pytfc.cli import _rest
from pytfc.cli._files import write_whole
from pytfc.cli._inputs import open_job


def _serialize(outputs: Mapping[str, Array], suffix: str, by_rows: bool) -> bytes:
    if suffix not in (".npy", ".npz"):
        return f"{_rest.response(outputs, by_rows)}\n".encode()
    for key, array in outputs.items():
        if array.dtype.kind == "O" and any(item.endswith(b"\0") for item in array.flat):
            raise ValueError(
                f"Output {key!r} has a string that ends in a NUL byte, which a {suffix} file would drop. "
                "Write a .json file"
            )
    # NumPy's files hold neither objects nor the types of ml_dtypes.
    plain = {"O": np.bytes_, "V": np.float32}
    arrays = {key: array.astype(plain.get(array.dtype.kind, array.dtype)) for key, array in outputs.items()}
    data = io.BytesIO()
    if suffix == ".npy":
        np.save(data, next(iter(arrays.values())))
        return data.getvalue()
    with zipfile.ZipFile(data, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return data.getvalue()


def main(options: argparse.Namespace) -> int:
    output = None if options.output in (None, "-") else Path(options.output).expanduser()
    suffix = output.suffix.lower() if output else ""
    if suffix not in ("", ".json", ".npy", ".npz"):
        raise ValueError(f"{output}: the output is a .json, .npz or .npy file")
    job = open_job(options)
    if suffix == ".npy" and len(job.signature.outputs) != 1:
        raise ValueError(f"A .npy file holds one array: write a .npz. The signature is {job.signature}")
    data = _serialize(job.signature(job.inputs), suffix, job.by_rows)
    if output:
        write_whole(output, data)
    else:
        sys.stdout.write(data.decode())
    return 0
