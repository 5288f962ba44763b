"""Loads a library once, forks for each case that standard input names, and answers with a line of JSON."""

import ctypes
import faulthandler
import json
import os
import resource
import select
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from pytfc.conformance import comparison
from pytfc.conformance.api import Api, CallFailed, MissingSymbol
from pytfc.conformance.registry import Case, Skip, all_cases

_OUTPUT_LIMIT = 3000


def _describe(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent.name == "cases"
    ]
    places = [f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}" for frame in frames]
    return "\n".join([f"{type(error).__name__}: {error}", *places])


def _attempt(api: Api, case: Case) -> tuple[str, str]:
    try:
        try:
            case.function(api, *case.arguments)
        finally:
            api.check_callbacks()
        api.delete_all()
    except Skip as reason:
        return "skipped", str(reason)
    except MissingSymbol as symbol:
        return "missing", f"The library does not export {symbol}"
    except (AssertionError, CallFailed) as error:
        return "failed", _describe(error)
    except Exception as error:
        return "error", _describe(error)
    return "passed", ""


def _run_in_child(api: Api, case: Case, folder: Path, alive: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable(all_threads=False)
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        os.register_at_fork(after_in_child=lambda: os.close(alive))
        outcome, detail = _attempt(api, case)
        (folder / "result").write_text(
            json.dumps({"outcome": outcome, "detail": detail, "called": sorted(api.called)})
        )
        # The leak sanitizer, if it is there, would otherwise wait for an orderly exit.
        getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check", int)()
    finally:
        os._exit(0)


def _run(api: Api, case: Case, folder: Path) -> dict[str, Any]:
    # The pipe reads as closed when the child ends, however it ends.
    ended, alive = os.pipe()
    start = time.monotonic()
    child = os.fork()
    if child == 0:
        _run_in_child(api, case, folder, alive)
    os.close(alive)
    hung = not select.select([ended], [], [], case.timeout)[0]
    os.close(ended)
    os.killpg(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    result: dict[str, Any]
    if hung:
        result = {"outcome": "hung", "detail": f"No answer in {case.timeout} s"}
    elif (folder / "result").exists():
        result = json.loads((folder / "result").read_text())
    else:
        result = {
            "outcome": "crashed",
            "detail": signal.strsignal(-code) if code < 0 else f"Exit code {code}",
        }
    output = (folder / "output").read_text(errors="replace")[:_OUTPUT_LIMIT]
    return {**result, "output": output, "seconds": time.monotonic() - start}


def _find(request: str) -> Case:
    """A request is the name of a case, or a task of the comparison and its folder."""
    task, _, path = request.partition(" ")
    return all_cases().get(request) or Case(task, getattr(comparison, task), (path,), "", 30)


def main(library: str) -> None:
    # Whatever the library prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        api = Api(library)
    except OSError as error:
        sys.exit(str(error))
    for line in sys.stdin:
        with tempfile.TemporaryDirectory(prefix="pytfc-case-") as folder:
            print(json.dumps(_run(api, _find(line.rstrip("\n")), Path(folder))), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
