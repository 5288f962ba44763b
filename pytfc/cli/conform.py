"""`pytfc conform`."""

import argparse
import collections
import re
import textwrap
from pathlib import Path
from xml.etree import ElementTree

from tqdm import tqdm

from pytfc import _paths
from pytfc.cli._files import write_whole
from pytfc.conformance.registry import all_cases
from pytfc.conformance.runner import LibraryError, Result, Runner

_HARMLESS = ("passed", "skipped", "excused")
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _junit(library: str, results: dict[str, Result]) -> bytes:
    failures = sum(result.outcome not in _HARMLESS for result in results.values())
    suite = ElementTree.Element("testsuite", name=library, tests=str(len(results)), failures=str(failures))
    for name, result in results.items():
        topic, _, rest = name.partition(".")
        case = ElementTree.SubElement(
            suite, "testcase", classname=topic, name=rest, time=f"{result.seconds:.3f}"
        )
        if result.outcome != "passed":
            kind = "skipped" if result.outcome in _HARMLESS else "failure"
            ElementTree.SubElement(case, kind, message=result.outcome).text = str(result)
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(suite, "unicode")).encode()


def _chosen(pattern: str) -> list[str]:
    try:
        names = [name for name in all_cases() if re.search(pattern, name)]
    except re.error as error:
        raise ValueError(f"-k {pattern!r} is not a regular expression: {error}") from None
    if not names:
        raise ValueError(f"No case matches {pattern!r}")
    return names


def main(options: argparse.Namespace) -> int:
    library, names, results = options.library or _paths.core_library(), _chosen(options.k), {}
    with Runner(library) as runner:
        for name in tqdm(names, unit="case", leave=False, disable=None):
            try:
                result = runner.run(name)
            except LibraryError as error:
                raise ValueError(error) from None
            if options.stock and all_cases()[name].stock and result.outcome != "passed":
                result = Result("excused", f"TensorFlow {all_cases()[name].stock}", "", result.seconds)
            if result.outcome not in (*_HARMLESS, "missing"):
                tqdm.write(f"{name}\n{textwrap.indent(str(result), '    ')}")
            results[name] = result
    if missing := {result.detail.split()[-1] for result in results.values() if result.outcome == "missing"}:
        print("Not exported:", *sorted(missing))
    counts = collections.Counter(result.outcome for result in results.values())
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    if options.junit:
        write_whole(Path(options.junit), _junit(library, results))
    return int(not set(counts) <= set(_HARMLESS))
