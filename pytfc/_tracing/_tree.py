"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any


class _Keys(tuple[Any, ...]):
    """Sorted if they are names, so that dicts in another order have the same form."""

    as_given: tuple[Any, ...]


def _keys(mapping: dict[Any, Any]) -> _Keys:
    keys = _Keys(sorted(mapping) if all(isinstance(key, str) for key in mapping) else mapping)
    keys.as_given = tuple(mapping)
    return keys


def _flatten(tree: Any, leaves: list[Any]) -> Hashable:
    if isinstance(tree, dict):
        keys = _keys(tree)
        return dict, keys, tuple([_flatten(tree[key], leaves) for key in keys])
    if isinstance(tree, list | tuple):
        return type(tree), None, tuple([_flatten(item, leaves) for item in tree])
    leaves.append(tree)
    return None


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """The leaves, and a layout that is equal for trees of the same form."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves)


def _build(layout: Any, leaves: Iterator[Any]) -> Any:
    if layout is None:
        return next(leaves)
    kind, keys, children = layout
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict.fromkeys(keys.as_given) | dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def build(layout: Hashable, leaves: Iterable[Any]) -> Any:
    return _build(layout, iter(leaves))
