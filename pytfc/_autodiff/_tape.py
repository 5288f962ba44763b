"""`GradientTape` and `ForwardAccumulator`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from pytfc import ops
from pytfc._autodiff._recorders import (
    EagerAccumulator,
    EagerTape,
    GraphAccumulator,
    GraphTape,
    MaybeValues,
    as_source,
)
from pytfc._binding._calls import Owner
from pytfc._eager import _scope
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import describe, shapes_fit
from pytfc._eager._value import Value
from pytfc._graph._graph import Graph, Output
from pytfc._handle import TensorHandle
from pytfc._tracing import _tree
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

Unconnected = Literal["none", "zero"]
_Self = TypeVar("_Self", bound="Recording")


class Recording(Owner):
    """Records during its `with` block, and stays open after it."""

    _recorder: Any

    def __enter__(self: _Self) -> _Self:
        self._open_recorder().begin()
        _scope.enter({"observers": (*_scope.current().observers, self)})
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.leave()
        if not self.closed:
            self._recorder.end()

    def _start(self, recorder: Any) -> None:
        self._recorder = recorder
        self._pointer = recorder.pointer

    def _open_recorder(self) -> Any:
        recorder = self._recorder
        self.pointer  # noqa: B018 (raises if closed)
        return recorder

    def close(self) -> None:
        super().close()
        self._recorder = None

    def _note_variable(self, variable: Variable, handle: Value) -> None:
        pass

    def _tensor(self, value: Any, dtype: DType | None = None) -> Value:
        return convert(value, dtype, self._open_recorder().place)

    def _completed(
        self, values: Sequence[Value], found: MaybeValues, unconnected: Unconnected
    ) -> list[Value | None]:
        """Gives each derivative the static shape of its value, and zeros for the absent ones if asked."""
        if unconnected not in ("none", "zero"):
            raise ValueError(f'unconnected_gradients is "none" or "zero", but got {unconnected!r}')
        for value, result in zip(values, found, strict=True):
            if isinstance(result, Output) and value.dtype is not DType.resource:
                result.set_shape(value.shape)
        return [
            ops.ZerosLike(self._tensor(value)) if result is None and unconnected == "zero" else result
            for value, result in zip(values, found, strict=True)
        ]


class GradientTape(Recording):
    """Records the ops of its `with` block that depend on what it watches, to give their gradients.

    It watches the trainable variables that those ops use, unless `watch_accessed_variables` is false. Unless
    it is `persistent`, it gives one set of gradients, and frees what it kept as it goes.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        place = choose_place(())
        self._start(
            GraphTape(place, persistent) if isinstance(place, Graph) else EagerTape(place, persistent)
        )
        self._watches_variables = watch_accessed_variables
        self._variables: dict[Variable, None] = {}

    def _note_variable(self, variable: Variable, handle: Value) -> None:
        recorder = self._recorder
        is_new = self._watches_variables and variable.trainable and variable not in self._variables
        if is_new and recorder and (isinstance(handle, TensorHandle) or isinstance(recorder, GraphTape)):
            self._variables[variable] = None
            recorder.watch(handle)

    def watch(self, values: Any) -> None:
        """Takes a tensor or a variable, or lists, tuples and dicts of them."""
        for value in _tree.flatten(values)[0]:
            self._open_recorder().watch(as_source(value))
            if isinstance(value, Variable):
                self._variables[value] = None

    def watched_variables(self) -> list[Variable]:
        return list(self._variables)

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Within the tape's own block: hides the ops of a `with` block from it."""
        self._open_recorder().end()
        try:
            with _scope.changed(
                observers=tuple(other for other in _scope.current().observers if other is not self)
            ):
                yield
        finally:
            self._open_recorder().begin()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Unconnected = "none",
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in the form of `sources`.

        `output_gradients`, in the form of `target`, weights that sum. A source that the target does not
        depend on gets None, or zeros with `unconnected_gradients="zero"`.
        """
        targets = [self._target(value) for value in _tree.flatten(target)[0]]
        seeds: list[Any] = [None] * len(targets)
        if output_gradients is not None:
            given = [output_gradients] if isinstance(target, Value) else _tree.flatten(output_gradients)[0]
            if len(given) != len(targets):
                raise InvalidArgumentError(
                    f"There are {len(targets)} targets, but {len(given)} output gradients"
                )
            seeds = [
                s if s is None else self._tensor(s, t.dtype) for s, t in zip(given, targets, strict=True)
            ]
        leaves, layout = _tree.flatten(sources)
        found = self._open_recorder().gradient(
            targets, seeds, [as_source(leaf) for leaf in leaves], is_last=True
        )
        return _tree.build(layout, self._completed(leaves, found, unconnected_gradients))

    def _target(self, value: Value) -> Value:
        as_source(value)
        if not value.dtype.has_gradient:
            raise InvalidArgumentError(f"The target is a {value.dtype} tensor, which has no gradient")
        if isinstance(value, Variable) and self not in _scope.current().observers:
            with self:
                return value.read()
        return self._tensor(value)

    def jacobian(self, target: Value, sources: Any, unconnected_gradients: Unconnected = "none") -> Any:
        """The gradient of each element of `target`: its shape is that of `target`, then that of the source.

        It takes one backward pass for each element. In a graph, the shape of `target` must be known.
        """
        target = self._target(target)
        if target.shape is None or None in target.shape:
            raise InvalidArgumentError(f"A Jacobian needs the shape of its target, but got {target!r}")
        shape = [size or 0 for size in target.shape]
        leaves, layout = _tree.flatten(sources)
        handles = [as_source(leaf) for leaf in leaves]
        count = math.prod(shape)
        rows = []
        for index in range(max(count, 1)):
            seed = self._tensor((np.arange(count) == index).reshape(shape), target.dtype)
            found = self._open_recorder().gradient([target], [seed], handles, is_last=index >= count - 1)
            rows.append(self._completed(leaves, found, unconnected_gradients))
        results = [
            None
            if column[0] is None
            else ops.Reshape(ops.Pack(column)[:count], ops.ConcatV2([shape, ops.Shape(column[0])], 0))
            for column in zip(*rows, strict=True)
        ]
        return _tree.build(layout, results)


class ForwardAccumulator(Recording):
    """Gives the derivative of each result of its `with` block, as `primals` move along `tangents`.

    Both are a tensor or a variable, or lists, tuples or dicts of the same form. All else counts as constant.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        sources, layout = _tree.flatten(primals)
        given, tangent_layout = ([tangents], None) if layout is None else _tree.flatten(tangents)
        if len(given) != len(sources) or (tangent_layout is None) != (layout is None):
            raise InvalidArgumentError(f"There are {len(sources)} primals, but {len(given)} tangents")
        place = choose_place(sources)
        outer = [getattr(observer, "_recorder", None) for observer in _scope.current().observers]
        self._start(GraphAccumulator(place, outer) if isinstance(place, Graph) else EagerAccumulator(place))
        for primal, value in zip(sources, given, strict=True):
            source = as_source(primal)
            tangent = self._tensor(value, primal.dtype)
            if tangent.dtype != primal.dtype or not shapes_fit(tangent.shape, primal.shape):
                raise InvalidArgumentError(
                    f"The tangent is {describe(tangent.dtype, tangent.shape)}, "
                    f"but its primal is {describe(primal.dtype, primal.shape)}"
                )
            self._recorder.watch(source, tangent)

    def jvp(self, values: Any, unconnected_gradients: Unconnected = "none") -> Any:
        """The tangent of each of `values`, in their form. Without a primal behind it: None, or zeros."""
        leaves, layout = _tree.flatten(values)
        recorder = self._open_recorder()
        sources = [as_source(leaf) for leaf in leaves]
        if isinstance(recorder, GraphAccumulator):
            with recorder.resumed():
                sources = [self._tensor(leaf) for leaf in leaves]
        return _tree.build(layout, self._completed(leaves, recorder.tangents(sources), unconnected_gradients))
