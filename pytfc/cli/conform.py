"""`pytfc conform`."""

import argparse
import contextlib
import functools
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from pytfc import _paths
from pytfc.cli._files import write_whole
from pytfc.conformance import comparison
from pytfc.conformance.registry import all_cases
from pytfc.conformance.reports import HARMLESS, Report
from pytfc.conformance.runner import LibraryError, Result, Runner


def _run_case(runner: Runner, name: str, is_stock: bool) -> Result:
    result = runner.run(name)
    difference = all_cases()[name].stock
    if is_stock and difference and result.outcome != "passed":
        return Result("excused", f"TensorFlow {difference}", "", result.seconds)
    return result


def _run_all(options: argparse.Namespace, library: str, report: Report) -> None:
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(Runner(library))
        checks: dict[str, Callable[[], Result]] = {
            name: functools.partial(_run_case, runner, name, options.stock) for name in all_cases()
        }
        if options.reference:
            reference = stack.enter_context(Runner(options.reference))
            for name, op_def in comparison.common_ops(runner, reference).items():
                checks[f"ops.{name}"] = functools.partial(comparison.compare, runner, reference, op_def)
        chosen = [name for name in checks if re.search(options.k, name)]
        if not chosen:
            raise ValueError(f"No case matches {options.k!r}")
        for name in tqdm(chosen, unit="case", leave=False, disable=None):
            report.results[name] = result = checks[name]()
            if result.outcome not in (*HARMLESS, "missing"):
                tqdm.write(f"{name}\n{textwrap.indent(str(result), '    ')}")


def main(options: argparse.Namespace) -> int:
    library = options.library or _paths.core_library()
    report = Report(library, ["--reference", options.reference] if options.reference else [])
    try:
        _run_all(options, library, report)
    except re.error as error:
        raise ValueError(f"-k {options.k!r} is not a regular expression: {error}") from None
    except LibraryError as error:
        raise ValueError(error) from None
    print(report.summary())
    for path, write in (options.junit, report.junit), (options.html, report.html):
        if path:
            write_whole(Path(path), write())
    return int(not report.passed)
