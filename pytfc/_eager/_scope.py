"""Where the ops of the current thread or task go."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from pytfc._binding._calls import Owner, c_text

if TYPE_CHECKING:
    from pytfc._eager._context import CancellationManager, Context
    from pytfc._graph._graph import Graph

_Selectable = TypeVar("_Selectable", bound="Selectable")


class Scope(NamedTuple):
    graph: Graph | None = None
    context: Context | None = None
    cancellation: CancellationManager | None = None
    device: bytes = b""
    control_inputs: tuple[Any, ...] = ()
    observers: tuple[Any, ...] = ()
    """Each has a `_note_variable(variable, handle)`, which is called for every use of a variable."""
    outer: Scope | None = None


TOP = Scope()
_current = contextvars.ContextVar("pytfc.scope", default=TOP)
current = _current.get


def enter(changes: dict[str, Any]) -> None:
    changes["outer"] = current()
    _current.set(current()._replace(**changes))


def leave() -> None:
    _current.set(current().outer or TOP)


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[None]:
    enter(changes)
    try:
        yield
    finally:
        leave()


def at_top(context: Context | None = None) -> contextlib.AbstractContextManager[None]:
    """For code that the library calls back, which must not inherit its caller's graph or device."""
    return changed(**Scope(context=context)._asdict())


def device(name: str) -> contextlib.AbstractContextManager[None]:
    """Places the ops of a `with` block on a device, named in full or as "CPU:1"."""
    return changed(device=c_text(name if not name or name.startswith("/") else f"/device:{name}"))


class Selectable(Owner):
    """An owner that ops can go to. Its own `with` block selects it, and closes it at the end."""

    _field: ClassVar[str]

    def as_default(self) -> contextlib.AbstractContextManager[None]:
        """Selects this object for the ops of a `with` block, and leaves it open."""
        return changed(**{self._field: self})

    def __enter__(self: _Selectable) -> _Selectable:
        super().__enter__()
        enter({self._field: self})
        return self

    def __exit__(self, *exception: object) -> None:
        leave()
        self.close()
