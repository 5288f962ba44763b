"""`pytfc run`."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from pytfc.cli import OUTPUT_FORMATS, _outputs
from pytfc.cli._files import replacing
from pytfc.cli._outputs import Outputs
from pytfc.cli.inputs.job import Job
from pytfc.errors import Error


def _results(job: Job, names_files: bool, shows_progress: bool) -> Iterator[Outputs]:
    """For each batch, the outputs with a row for each example."""
    file_key = "input_file" if "file" in job.signature.outputs else "file"
    with tqdm(
        total=job.total_bytes, unit="B", unit_scale=True, disable=not shows_progress or None
    ) as progress:
        done = 0
        for batch in job.batches():
            try:
                outputs = batch.rows_of(job.signature(batch.inputs))
            except (Error, ValueError) as error:
                raise ValueError(f"{batch.place}: {error}") from None
            files = np.array([os.fsencode(example.file) for example in batch.examples], object)
            yield {file_key: files, **outputs} if names_files else outputs
            done += len(batch.examples)
            progress.set_postfix_str(f"{done} examples", refresh=False)
            progress.update(job.bytes_read - progress.n)


def _write_rows(file: IO[bytes], form: str, batches: Iterable[Outputs], job: Job) -> None:
    if form == "csv":
        _outputs.write_csv(file, batches, job.signature.outputs)
        return
    writers = {
        "json": _outputs.write_predictions,
        "jsonl": _outputs.write_json_lines,
        "npy": _outputs.write_npy,
        "npz": _outputs.write_npz,
    }
    writers[form](file, batches)


def _write_request(file: IO[bytes], form: str, job: Job) -> None:
    outputs = job.signature(next(job.batches()).inputs)
    if form == "json":
        _outputs.write_response(file, outputs, job.by_rows)
    elif form in ("npy", "npz") or _outputs.has_rows(outputs):
        _write_rows(file, form, [outputs], job)
    else:
        _write_rows(file, form, [{key: array[None] for key, array in outputs.items()}], job)


def main(options: argparse.Namespace) -> int:
    path = None if options.output in (None, "-") else Path(options.output).expanduser()
    suffix = path.suffix.lower().removeprefix(".") if path else ""
    form = options.output_format or suffix or "json"
    if form not in OUTPUT_FORMATS:
        raise ValueError(f"{path}: the output is a .json, .jsonl, .csv, .npz or .npy file")
    job = Job(options)
    if form == "npy" and len(job.signature.outputs) != 1:
        raise ValueError(f"A .npy file holds one array: write a .npz. The signature is {job.signature}")
    with replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        if job.has_examples:
            # A bar would break the lines of results on the same terminal.
            results = _results(job, job.names_files and form != "npy", shows_progress=not file.isatty())
            _write_rows(file, form, results, job)
        else:
            _write_request(file, form, job)
    return 0
