"""Only c_api/base knows which system it runs on. These are the slips that compile cleanly on Linux."""

import re

import pytest

from support import libraries

SOURCE = libraries.ROOT / "c_api"
SYSTEM_FOLDERS = {SOURCE / "base" / name for name in ("compat", "darwin", "linux", "posix", "windows")}
COMMENT, STRING = r"//.*", r'"(?:\\.|[^"\\\n])*"'

# Each rule has a pattern, and whether to look inside strings.
RULES = {
    "long has 32 bits on Windows: print 64 with %jd, %ju or %jx": (r"%[-+0#]*[\d*]*l[dux]", True),
    "long has 32 bits on Windows: use int64_t": (
        r"(?<!long )\blong\b(?! long| double)|\b(labs|atol|strtou?l|lrintf?|lroundf?|U?LONG_M(IN|AX))\b"
        r"|\b(0x[\da-fA-F]+|\d+)[uU]?[lL][uU]?\b|__builtin_(clz|ctz|ffs|popcount)l\b",
        False,
    ),
    "call the system through base/": (
        r"#include <(unistd|pthread|dlfcn|fcntl|sched|windows|sys/\w+)\.h>|\bpthread_\w+",
        True,
    ),
    "ask base/, not the preprocessor": (r"\b(_WIN32|__APPLE__|__linux__|__GLIBC__)\b", False),
}
EXCEPTIONS = {
    "call the system through base/": {
        "base/network.c",
        "modules/grpc/adapter.h",
        "modules/grpc/calls.c",
        "modules/grpc/causes.c",
        "modules/grpc/client.c",
    },
    "ask base/, not the preprocessor": {"base/errors.c", "base/network.c", "base/sync.h"},
}


def code_of(path, with_strings):
    def keep(match):
        return match[0] if with_strings and match[0].startswith('"') else ""

    return re.sub(f"{STRING}|{COMMENT}", keep, path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("rule", RULES)
def test_sources(rule):
    pattern, with_strings = RULES[rule]
    slips = [
        f"{path.relative_to(SOURCE)}: {found[0]}"
        for path in [*SOURCE.rglob("*.[ch]"), *SOURCE.rglob("*.cc")]
        if path.parent not in SYSTEM_FOLDERS
        and path.relative_to(SOURCE).as_posix() not in EXCEPTIONS.get(rule, ())
        and (found := re.search(pattern, code_of(path, with_strings)))
    ]
    assert not slips, rule
