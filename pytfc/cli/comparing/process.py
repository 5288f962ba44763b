"""One side of a comparison: a process that has one library loaded."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytfc import errors
from pytfc._binding._arrays import Array
from pytfc.cli.comparing.worker import ModelFiles
from pytfc.conformance.runner import worker_environment

_LOG_SHOWN = 2000


class Process(contextlib.AbstractContextManager["Process"]):
    def __init__(self, name: str, library: str, model: ModelFiles) -> None:
        self.name = name
        self.library = library
        self.model = model
        self.version = ""
        self.seconds_to_load = 0.0
        environment = worker_environment()
        if os.sep in library:
            # Or a search path that leads to pytfc would give TensorFlow our libtensorflow_framework.
            folders = str(Path(library).parent), environment.get("LD_LIBRARY_PATH")
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self._child = subprocess.Popen(
            [sys.executable, "-m", "pytfc.cli.comparing.worker", library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )

    def start(self) -> None:
        self.version, seconds_to_open = self.ask("describe")
        self.seconds_to_load = seconds_to_open + self.ask("load", self.model)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the `Worker`. A status raises its error, and a crash an OSError."""
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump((method, arguments), self._child.stdin)
            self._child.stdin.flush()
            code, value = pickle.load(self._child.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            code = self._child.wait()
            self._log.seek(0)
            log = self._log.read()[-_LOG_SHOWN:].decode(errors="replace").strip()
            fate = f"crashed ({signal.strsignal(-code)})" if code < 0 else "cannot be used"
            raise ChildProcessError(f"{self.library} {fate}. {log}".strip()) from None
        if code:
            raise errors.from_code(code, f"On {self.name}: {value}")
        return value

    def outputs(self, feeds: Mapping[str, Array], fetches: Sequence[str]) -> tuple[list[Array], float]:
        """The results of one run, and its seconds."""
        (seconds,) = self.ask("run", feeds, fetches)
        return [self.ask("result", index) for index in range(len(fetches))], seconds

    def __exit__(self, *exception: object) -> None:
        self._child.kill()
        with contextlib.suppress(BrokenPipeError):
            self._child.communicate()
        self._log.close()
