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

CAN_FORK = hasattr(os, "fork")
OUTPUT_LIMIT = 3000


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
    """Keeps a worker process that has the library loaded, since loading may take seconds.

    Without fork, cases share that process. One that does not pass there is judged in a new one.
    """

    def __init__(self, library: str | os.PathLike[str]) -> None:
        self.library = Path(library).absolute()
        self._start()

    def _start(self) -> None:
        self._is_new = True
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by __exit__)
        self._worker = subprocess.Popen(
            [sys.executable, "-m", "pytfc.conformance.worker", self.library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=worker_environment(),
        )

    def _take_log(self) -> str:
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        self._log.seek(0)
        self._log.truncate()
        return text

    def _ask(self, name: str) -> Result:
        assert self._worker.stdin and self._worker.stdout
        answer = b""
        if is_ready := not self._is_new or self._worker.stdout.readline():
            self._is_new = False
            with contextlib.suppress(OSError):
                os.write(self._worker.stdin.fileno(), f"{name}\n".encode())
            answer = self._worker.stdout.readline()
        if not answer and (CAN_FORK or not is_ready):
            raise LibraryError(f"Cannot test {self.library}: {self._take_log().strip()}")
        if CAN_FORK:
            return Result(**json.loads(answer))
        output = self._take_log()[:OUTPUT_LIMIT]
        if not answer:
            return Result("crashed", f"Exit code {self._worker.wait():#x}", output, 0)
        return Result(**{**json.loads(answer), "output": output})

    def run(self, name: str) -> Result:
        while True:
            was_new, result = self._is_new, self._ask(name)
            if CAN_FORK or result.outcome in ("passed", "skipped", "missing"):
                return result
            self.__exit__()
            self._start()
            if was_new:
                return result

    def __exit__(self, *exception: object) -> None:
        if not CAN_FORK:
            self._worker.kill()  # What cases have left behind may keep it from ending.
        self._worker.communicate()
        self._log.close()
