"""Graph optimizers written in Python."""

from __future__ import annotations

import functools
import warnings
from typing import Any, NamedTuple, TypeVar

from pytfc._binding import _callbacks
from pytfc._binding._calls import Owner, Pointer, buffer_bytes, call, ffi, lib, own
from pytfc._eager import _scope
from pytfc._graph._graph import Graph
from pytfc.errors import AlreadyExistsError

_Self = TypeVar("_Self", bound="GraphOptimizer")


class GraphItem(NamedTuple):
    """What is about to be planned, in TensorFlow's standard ops."""

    graph_def: bytes
    fetches: list[str]
    nodes_to_preserve: list[str]
    """The nodes that are fed, fetched or run as targets. Their names must stay."""


class GraphOptimizer(Owner):
    """Override `optimize`. From `register()` until `close()`, it sees all that is planned.

    A subclass may switch off the library's own `constant_folding` or `fusion`.
    """

    constant_folding = fusion = True
    _pointer = None

    def optimize(self, item: GraphItem) -> bytes | Graph | None:
        """Gives another graph, or None to keep this one."""
        raise NotImplementedError

    def register(self: _Self) -> _Self:
        if not self.closed:
            raise AlreadyExistsError("This optimizer is registered already")
        configs = ffi.new("TP_OptimizerConfigs *", [ffi.sizeof("TP_OptimizerConfigs")])
        for field, is_on in ("constant_folding", self.constant_folding), ("remapping", self.fusion):
            setattr(configs, field, lib.TF_TriState_Default if is_on else lib.TF_TriState_Off)
        added = call(
            lib.TFC_AddGraphOptimizer, _c_optimize(), configs, _callbacks.lend(self), _callbacks.RELEASE
        )
        self._pointer = own(added, lib.TFC_DeletePass)
        return self


def _names(item: Pointer, get_size: Any, get_list: Any) -> list[str]:
    count = ffi.new("int *")
    size = ffi.new("size_t *")
    call(get_size, item, count, size)
    starts = ffi.new("char *[]", count[0])
    lengths = ffi.new("size_t[]", count[0])
    storage = ffi.new("char[]", size[0])
    call(get_list, item, starts, lengths, count[0], storage, size[0])
    return [ffi.unpack(start, length).decode() for start, length in zip(starts, lengths, strict=True)]


def _optimize(loan: Pointer, graph_def: Pointer, c_item: Pointer, optimized: Pointer) -> None:
    optimizer = _callbacks.borrowed(loan)
    item = GraphItem(
        buffer_bytes(graph_def),
        _names(c_item, lib.TF_GetFetchNodesListSize, lib.TF_GetFetchNodesList),
        _names(c_item, lib.TF_GetNodesToPreserveListSize, lib.TF_GetNodesToPreserveList),
    )
    try:
        with _scope.at_top():
            result = optimizer.optimize(item)
    except Exception as error:
        # The library goes on without a failed optimizer, unless it was told otherwise.
        warnings.warn(f"{type(optimizer).__name__} failed: {error!r}", RuntimeWarning, stacklevel=1)
        raise
    if isinstance(result, Graph):
        result = result.to_graph_def()
    _callbacks.fill(optimized, item.graph_def if result is None else result)


@functools.cache
def _c_optimize() -> Pointer:
    return _callbacks.callback(ffi.typeof(lib.TFC_AddGraphOptimizer).args[0], _optimize)
