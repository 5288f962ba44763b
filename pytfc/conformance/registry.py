"""Declaring and finding cases."""

import ast
import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., None])


class Skip(Exception):
    """Raised by a case that cannot run here, with the reason."""


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., None]
    arguments: tuple[Any, ...]
    stock: str
    """What stock TensorFlow does instead, where pytfc differs on purpose; otherwise empty."""
    timeout: float


_declared: list[Case] = []


def case(
    *, each: Mapping[str, Any] | Iterable[Any] | None = None, stock: str = "", timeout: float = 30
) -> Callable[[_Function], _Function]:
    """Declares a case. With `each`, declares one for each value, which becomes the second argument."""

    def declare(function: _Function) -> _Function:
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        if each is None:
            _declared.append(Case(name, function, (), stock, timeout))
            return function
        for label, value in each.items() if isinstance(each, Mapping) else ((item, item) for item in each):
            _declared.append(Case(f"{name}[{label}]", function, (value,), stock, timeout))
        return function

    return declare


class _ExplainAsserts(ast.NodeTransformer):
    """Makes a failed `assert left == right` show both values."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        test = node.test
        if node.msg is None and isinstance(test, ast.Compare) and len(test.ops) == 1:
            test.left = ast.NamedExpr(ast.Name("_left", ast.Store()), test.left)
            test.comparators = [ast.NamedExpr(ast.Name("_right", ast.Store()), test.comparators[0])]
            node.msg = ast.parse('f"left is {_left!r:.600}, right is {_right!r:.600}"', mode="eval").body
        return node


@functools.cache
def all_cases() -> dict[str, Case]:
    for path in sorted(Path(__file__).with_name("cases").glob("[!_]*.py")):
        tree = ast.fix_missing_locations(_ExplainAsserts().visit(ast.parse(path.read_bytes())))
        module = types.ModuleType(f"{__package__}.cases.{path.stem}")
        # optimize=0 keeps the asserts under `python -O`.
        exec(compile(tree, path, "exec", optimize=0), module.__dict__)
    cases = {declared.name: declared for declared in _declared}
    if len(cases) != len(_declared):
        raise ValueError("Two conformance cases have one name")
    return cases
