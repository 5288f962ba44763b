"""Loads a library once, runs each case that standard input names, and answers with a line of JSON."""

import faulthandler
import functools
import json
import os
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import IO, Any

from pytfc.conformance import comparison
from pytfc.conformance.api import Api, CallFailed, MissingSymbol
from pytfc.conformance.registry import Case, Skip, all_cases
from pytfc.conformance.runner import CAN_FORK


def _describe(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent.name == "cases"
    ]
    places = [f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}" for frame in frames]
    return "\n".join([f"{type(error).__name__}: {error}", *places])


def _outcome(api: Api, case: Case) -> tuple[str, str]:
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


def _attempt(api: Api, case: Case) -> dict[str, Any]:
    api.called.clear()
    outcome, detail = _outcome(api, case)
    return {"outcome": outcome, "detail": detail, "called": sorted(api.called)}


def _run_here(api: Api, case: Case, folder: str, answers: IO[str]) -> dict[str, Any]:
    """Where there is no fork. The runner collects the output, and replaces a worker that fails."""

    def give_up() -> None:
        hung = {"outcome": "hung", "detail": f"No answer in {case.timeout} s", "seconds": case.timeout}
        print(json.dumps({**hung, "output": ""}), file=answers)
        os._exit(1)

    start, before, timer = time.monotonic(), Path.cwd(), threading.Timer(case.timeout, give_up)
    faulthandler.enable(all_threads=False)
    os.chdir(folder)
    timer.start()
    result = _attempt(api, case)
    timer.cancel()
    os.chdir(before)
    return {**result, "output": "", "seconds": time.monotonic() - start}


def _run(api: Api, case: Case, answers: IO[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="pytfc-case-", ignore_cleanup_errors=not CAN_FORK) as folder:
        if not CAN_FORK:
            return _run_here(api, case, folder, answers)
        from pytfc.conformance import forking

        return forking.run(functools.partial(_attempt, api, case), case.timeout, Path(folder))


def _find(request: str) -> Case:
    """A request is the name of a case, or a task of the comparison and its folder."""
    task, _, path = request.partition(" ")
    return all_cases().get(request) or Case(task, getattr(comparison, task), (path,), "", 30)


def main(library: str) -> None:
    # Whatever the library prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        api = Api(library)
    except OSError as error:
        sys.exit(str(error))
    print("ready", file=answers)
    for line in sys.stdin:
        print(json.dumps(_run(api, _find(line.rstrip("\n")), answers)), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
