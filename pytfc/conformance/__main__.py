"""Runs the cases on a library, and prints those that do not pass."""

import argparse
import collections
import re
import sys
import textwrap

from pytfc.conformance.registry import all_cases
from pytfc.conformance.runner import LibraryError, Runner


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m pytfc.conformance", description=__doc__)
    parser.add_argument("library", help="the path of a library with TensorFlow's C ABI")
    parser.add_argument("-k", default="", metavar="REGEX", help="run only the cases whose name matches")
    parser.add_argument(
        "--stock", action="store_true", help="excuse the cases where TensorFlow is known to differ"
    )
    options = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    missing = set()
    with Runner(options.library) as runner:
        for name, case in all_cases().items():
            if not re.search(options.k, name):
                continue
            result = runner.run(name)
            excused = options.stock and case.stock and result.outcome != "passed"
            counts["excused" if excused else result.outcome] += 1
            if result.outcome == "missing":
                missing.add(result.detail.split()[-1])
            elif result.outcome != "passed" and not excused:
                print(name, textwrap.indent(str(result), "    "), sep="\n", flush=True)
    if missing:
        print("Not exported:", *sorted(missing))
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()) or "No case matches")
    return 0 if counts and set(counts) <= {"passed", "skipped", "excused"} else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LibraryError as error:
        sys.exit(str(error))
