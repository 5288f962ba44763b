"""Programs that follow the docs keep working: no name that they show goes, or changes its parameters.

To record new names: PYTHONPATH=tests .venv/bin/python tests/test_public_names.py
"""

import inspect
import re
from pathlib import Path

import pytfc
from pytfc import cli
from pytfc._binding import _cdef
from support import libraries

RECORD = Path(__file__).with_name("public_names.txt")
PAGES = [libraries.ROOT / "README.md", *libraries.ROOT.glob("docs/*.md")]
CODE = " ".join(
    code
    for page in PAGES
    for code in re.findall(r"```.*?```|`[^`]+`", page.read_text(encoding="utf-8"), re.DOTALL)
)
SHOWN = {*re.findall(r"\w+", CODE), *re.findall(r"(?<![\w-])--?[a-z][\w-]*", CODE), "__init__", "__call__"}


def c_names():
    """Our additions, whose docs are the headers. test_headers.py holds the rest against stock."""
    for name in _cdef.function_names(libraries.INCLUDE):
        if name.startswith("TFC_"):
            yield f"{name}: {pytfc.ffi.typeof(getattr(pytfc.lib, name)).cname}"
    for name in re.findall(r"typedef struct (TFC_\w+) {", _cdef.declarations(libraries.INCLUDE)):
        for field, about in pytfc.ffi.typeof(name).fields:
            yield f"{name}.{field}: {about.type.cname} at {about.offset}"


def python_names(name, value):
    """A line for each parameter, so that adding an optional one changes no line."""
    if name.rpartition(".")[2] not in SHOWN:
        return
    yield name
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            is_shown = parameter.name in SHOWN or parameter.default is parameter.empty
            if is_shown and parameter.name not in ("self", "cls"):
                default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
                position = "*" if parameter.kind is parameter.KEYWORD_ONLY else place
                yield f"{name}({position}: {parameter.name}{re.sub('=<.*', '=...', default)})"
    if inspect.ismodule(value) and value is not pytfc.ops:
        for member, inner in vars(value).items():
            if not member.startswith("_") and getattr(inner, "__module__", "") == value.__name__:
                yield from python_names(f"{name}.{member}", inner)
    if inspect.isclass(value) and not issubclass(value, int | Exception):
        for member, inner in inspect.getmembers(value):
            is_ours = any(
                member in vars(base) for base in value.__mro__ if base.__module__.startswith("pytfc")
            )
            if is_ours and (not member.startswith("_") or member in ("__init__", "__call__")):
                yield from python_names(f"{name}.{member}", getattr(inner, "__func__", inner))


def flags():
    for command, parser in cli._commands()[1].items():
        yield from ((command, flag) for action in parser._actions for flag in action.option_strings)


def public_names():
    names = list(c_names())
    for name in pytfc.__all__:
        names += python_names(f"pytfc.{name}", getattr(pytfc, name))
    return {*names, *(f"pytfc {command} {flag}" for command, flag in flags() if flag in SHOWN)}


def test_the_docs_show_every_name_of_the_package_and_every_option():
    assert [name for name in pytfc.__all__ if name not in SHOWN] == []
    assert [flag for _, flag in flags() if flag.startswith("--") and flag not in {*SHOWN, "--help"}] == []


def test_no_recorded_name_has_gone_or_changed():
    assert sorted(set(RECORD.read_text().splitlines()) - public_names()) == []


if __name__ == "__main__":
    RECORD.write_text("".join(f"{name}\n" for name in sorted(public_names())))
