"""Compares random programs with stock. Run it as `PYTHONPATH=tests python -m generators.programs`."""

import argparse
import sys
from pathlib import Path

from generators.programs.checks import comparer, differences, shrink
from generators.programs.source import write_program


def programs(given):
    first, _, last = given.partition("-")
    if not first.isdigit():
        return [(given, Path(given).read_text())]
    return ((seed, write_program(seed)) for seed in range(int(first), int(last or first) + 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "programs", nargs="+", help="a seed, a range such as 0-499, or a printed program's file"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--print", action="store_true", help="print the source, and run nothing")
    action.add_argument("--shrink", action="store_true", help="print a smaller program that still differs")
    action.add_argument("--graph", type=Path, metavar="FILE", help="write the GraphDef, and run nothing")
    options = parser.parse_args()
    count, differing = 0, []
    for name, source in (program for given in options.programs for program in programs(given)):
        if options.print:
            print(source)
        elif options.graph:
            options.graph.write_bytes(comparer().ask("graph_def", source))
        else:
            count += 1
            if found := differences(source):
                differing.append(name)
                if options.shrink:
                    print(source := shrink(source))
                    found = differences(source)
                print(*(f"# {name}: {difference}" for difference in found), sep="\n", flush=True)
    if count:
        print(f"# {len(differing)} of {count} programs differ", *differing)
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
