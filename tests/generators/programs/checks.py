"""Asks a process of its own to compare a program, so that a crash or a hang is one more difference."""

import functools
import re

from support import libraries
from support.processes import Worker


@functools.cache
def comparer():
    settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    paths = f"{libraries.ROOT}:{libraries.ROOT / 'tests'}"
    return Worker(libraries.our_library(), "generators.programs.comparison", PYTHONPATH=paths, **settings)


def differences(source):
    reply = comparer().ask("differences", source)
    return [reply] if isinstance(reply, str) else reply


def without_unused(lines):
    """Drops each statement or def that makes a name which no other line has."""
    for at in reversed(range(len(lines))):
        if made := re.match(r"( *)(?:def )?([a-z]+\d+)(?: = |\()", lines[at]):
            start, end = at - lines[at - 1].endswith("@function"), at + 1
            while lines[end].startswith(made[1] + " ") and made[0].endswith("("):
                end += 1
            if not re.search(rf"\b{made[2]}\b", "\n".join(lines[end:])):
                lines = lines[:start] + lines[end:]
    return lines


def smaller_programs(lines):
    """With one result, with an earlier one, with a statement bypassed, and with fewer requests."""
    *body, last = lines
    for name in re.findall(r"^    ([ev]\d+) = ", "\n".join(body), re.MULTILINE):
        if last != f"    return [{name}]":
            yield [*body, f"    return [{name}]"]
    for at, line in enumerate(lines):
        if line.startswith("    {"):
            yield lines[:at] + lines[at + 1 :]
        elif made := re.match(r" +([ev]\d+) = (.*)", line):
            for operand in dict.fromkeys(re.findall(r"\b(?:[evp]\d+|x|y)\b", made[2])):
                yield [*lines[:at], *(re.sub(rf"\b{made[1]}\b", operand, rest) for rest in lines[at + 1 :])]


def shrink(source):
    """A smaller program that still differs, and that stock still runs."""
    lines = source.splitlines()
    while True:
        for smaller in map(without_unused, smaller_programs(lines)):
            is_shorter = len("".join(smaller)) < len("".join(lines))
            found = differences("\n".join(smaller)) if is_shorter else []
            if found and not found[0].startswith("Traceback"):
                lines = smaller
                break
        else:
            return "\n".join([*lines, ""])
