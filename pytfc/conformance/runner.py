"""Running cases on one library."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Result:
    outcome: str
    """One of passed, skipped, failed, error (the case raised), missing (a symbol), crashed and hung."""
    detail: str
    output: str
    """What the case's process printed."""
    seconds: float
    called: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}\n{self.output}".rstrip()


class LibraryError(Exception):
    """The library could not be loaded."""


def worker_environment() -> dict[str, str]:
    """For a Python process that imports this package, and loads a library that may be TensorFlow."""
    search_path = [str(Path(__file__).parents[2]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return {
        "TF_CPP_MIN_LOG_LEVEL": "2",
        **os.environ,
        "OPENBLAS_NUM_THREADS": "1",  # NumPy must start no thread before a fork.
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }


class Runner(contextlib.AbstractContextManager["Runner"]):
    """Keeps a worker process that has the library loaded, since loading may take seconds."""

    def __init__(self, library: str | os.PathLike[str]) -> None:
        self.library = Path(library).absolute()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self._worker = subprocess.Popen(
            [sys.executable, "-m", "pytfc.conformance.worker", self.library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=worker_environment(),
        )

    def run(self, name: str) -> Result:
        assert self._worker.stdin and self._worker.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self._worker.stdin.fileno(), f"{name}\n".encode())
        answer = self._worker.stdout.readline()
        if not answer:
            self._log.seek(0)
            raise LibraryError(
                f"Cannot test {self.library}: {self._log.read().decode(errors='replace').strip()}"
            )
        return Result(**json.loads(answer))

    def __exit__(self, *exception: object) -> None:
        self._worker.communicate()
        self._log.close()
