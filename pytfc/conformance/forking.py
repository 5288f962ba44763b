"""Runs each case in a forked child, which starts with the library loaded and leaves it untouched."""

import ctypes
import faulthandler
import json
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pytfc.conformance.runner import OUTPUT_LIMIT

Attempt = Callable[[], dict[str, Any]]


def _run_in_child(attempt: Attempt, folder: Path, alive: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable(all_threads=False)
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        os.register_at_fork(after_in_child=lambda: os.close(alive))
        (folder / "result").write_text(json.dumps(attempt()))
        # The leak sanitizer, if it is there, would otherwise wait for an orderly exit.
        getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check", int)()
    finally:
        os._exit(0)


def run(attempt: Attempt, timeout: float, folder: Path) -> dict[str, Any]:
    # The pipe reads as closed when the child ends, however it ends.
    ended, alive = os.pipe()
    start = time.monotonic()
    child = os.fork()
    if child == 0:
        _run_in_child(attempt, folder, alive)
    os.close(alive)
    hung = not select.select([ended], [], [], timeout)[0]
    os.close(ended)
    os.killpg(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    result: dict[str, Any]
    if hung:
        result = {"outcome": "hung", "detail": f"No answer in {timeout} s"}
    elif (folder / "result").exists():
        result = json.loads((folder / "result").read_text())
    else:
        result = {
            "outcome": "crashed",
            "detail": signal.strsignal(-code) if code < 0 else f"Exit code {code}",
        }
    output = (folder / "output").read_text(errors="replace")[:OUTPUT_LIMIT]
    return {**result, "output": output, "seconds": time.monotonic() - start}
