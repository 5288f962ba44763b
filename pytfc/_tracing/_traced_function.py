"""`@pytfc.function`."""

from __future__ import annotations

import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from pytfc._binding._tensor import Tensor
from pytfc._eager import _scope
from pytfc._eager._context import Context
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import Shape, TensorSpec, describe, shapes_fit
from pytfc._eager._value import Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Operation, Output
from pytfc._tracing import _tree
from pytfc._tracing._body import Body
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

_TENSORS = (Value, Tensor, np.ndarray, np.generic)


class Results(NamedTuple):
    """The form of what a traced function gave: tensors, in nested containers that may also hold None."""

    layout: Hashable
    is_tensor: list[bool]

    def build(self, tensors: Sequence[Value]) -> Any:
        remaining = iter(tensors)
        return _tree.build(self.layout, [next(remaining) if flag else None for flag in self.is_tensor])


def flatten_results(result: Any) -> tuple[list[Any], Results]:
    leaves, layout = _tree.flatten(result)
    is_tensor = [not (leaf is None or isinstance(leaf, Operation)) for leaf in leaves]
    return [leaf for leaf, flag in zip(leaves, is_tensor, strict=True) if flag], Results(layout, is_tensor)


class _Trace(NamedTuple):
    function: Function
    captures: list[Value]
    results: Results
    shapes: list[Shape]
    variables: list[Variable]
    """The variables that the function captured."""
    bound_variables: list[Variable]
    """The variables among the arguments, if others of the same type and shape would not do."""


class VariableLog(dict[Variable, Value]):
    """An observer that notes each variable that is used, with its handle."""

    _note_variable = dict.__setitem__


class TracedFunction:
    """A Python function that runs as a graph. See `pytfc.function`."""

    def __init__(
        self, python_function: Callable[..., Any], input_signature: Sequence[TensorSpec] | None
    ) -> None:
        import inspect

        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = input_signature
        self._name = getattr(python_function, "__name__", "function")
        self._parameters = inspect.signature(python_function)
        kinds = {parameter.kind for parameter in self._parameters.parameters.values()}
        is_plain = kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD}
        self._plain_count = len(self._parameters.parameters) if is_plain else -1
        self._traces: dict[Hashable, _Trace] = {}
        self._in_progress: set[Hashable] = set()
        self._lock = threading.RLock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        trace, place, inputs = self._prepare(args, keywords)
        for variable in trace.variables:
            variable.handle  # noqa: B018 (tells the tapes)
        captures = [convert(value, None, place) for value in trace.captures]
        outputs = trace.function._call(place, inputs + captures)
        for output, shape in zip(outputs, trace.shapes, strict=True):
            if isinstance(output, Output):
                output.set_shape(shape)
        return trace.results.build(outputs)

    def get_function(self, /, *args: Any, **keywords: Any) -> Function:
        """The `Function` for such arguments, where a `TensorSpec` may stand for a tensor.

        It takes the tensors among the arguments, and then those that were captured.
        """
        return self._prepare(args or tuple(self.input_signature or ()), keywords)[0].function

    def _declared(self, args: tuple[Any, ...], place: Graph | Context) -> tuple[tuple[Any, ...], list[Value]]:
        """Puts the input signature in place of the last arguments, and so not of a method's `self`."""
        specs = tuple(self.input_signature or ())
        start = len(args) - len(specs)
        inputs = []
        if start < 0:
            raise TypeError(f"{self._name} takes {len(specs)} tensors, but got {len(args)}")
        for given, spec in zip(args[start:], specs, strict=True):
            value = given if isinstance(given, TensorSpec) else convert(given, spec.dtype, place)
            if value.dtype != spec.dtype or not shapes_fit(value.shape, spec.shape):
                raise InvalidArgumentError(
                    f"{self._name} takes {spec}, but got {describe(value.dtype, value.shape)}"
                )
            inputs += [value] if isinstance(value, Value) else []
        return args[:start] + specs, inputs

    def _prepare(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_Trace, Graph | Context, list[Value]]:
        if keywords or len(args) != self._plain_count:
            bound = self._parameters.bind(*args, **keywords)
            bound.apply_defaults()
            args = bound.args
            keywords = bound.kwargs
        leaves, layout = _tree.flatten((args, keywords))
        place = choose_place(leaves)
        declared: list[Value] = []
        if self.input_signature is not None:
            args, declared = self._declared(args, place)
            leaves, layout = _tree.flatten((args, keywords))
        inputs = []
        keys = []
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, Variable):
                inputs.append(convert(leaf, DType.resource, place))
            elif isinstance(leaf, _TENSORS):
                leaf = convert(leaf, None, place)
                leaves[position] = leaf
                inputs.append(leaf)
            elif isinstance(leaf, TensorSpec) and declared:
                inputs.append(declared.pop(0))
            keys.append(self._key(leaf))
        key = layout, tuple(keys), _scope.current().device
        return self._find(key, leaves) or self._trace(key, layout, leaves, place), place, inputs

    def _find(self, key: Hashable, leaves: list[Any]) -> _Trace | None:
        return self._traces.get(key) or self._traces.get(_with_variable_ids(key, leaves))

    def _key(self, leaf: Any) -> object:
        kind: Any = type(leaf)
        if isinstance(leaf, Value | TensorSpec):
            return getattr(leaf, "trainable", None), leaf.dtype, leaf.shape
        if isinstance(leaf, float | complex):
            return kind, repr(leaf)  # Keeps -0.0 from 0.0, and makes NaN equal itself.
        if kind.__weakrefoffset__ and kind.__hash__ in (object.__hash__, None):
            return id(leaf)  # The trace goes when the object does.
        try:
            hash(leaf)
        except TypeError:
            raise TypeError(
                f"An argument of {self._name} must be a tensor or hashable: {leaf!r:.60}"
            ) from None
        return kind, leaf

    def _trace(self, key: Hashable, layout: Hashable, leaves: list[Any], place: Graph | Context) -> _Trace:
        with self._lock:
            if found := self._find(key, leaves):
                return found
            if key in self._in_progress:
                raise RecursionError(
                    f"{self._name} calls itself with the same signature: use pytfc.while_loop"
                )
            self._in_progress.add(key)
            try:
                trace, new_variables = self._run_python(layout, leaves, place)
                if new_variables:
                    trace, new_variables = self._run_python(layout, leaves, place)
                if new_variables:
                    raise InvalidArgumentError(
                        f"{self._name} makes a new Variable in every call: make it once"
                    )
            finally:
                self._in_progress.discard(key)
            # A tensor of an enclosing graph is of no use to later calls.
            if not any(isinstance(value, Output) for value in trace.captures):
                key = _with_variable_ids(key, leaves) if trace.bound_variables else key
                self._traces[key] = trace
                for leaf in leaves:
                    if self._key(leaf) == id(leaf):
                        weakref.finalize(leaf, _drop_trace, weakref.ref(self), key).atexit = False
            return trace

    def _run_python(self, layout: Hashable, leaves: list[Any], place: Graph | Context) -> tuple[_Trace, int]:
        context = place if isinstance(place, Context) else _scope.current().context
        log = VariableLog()
        with (
            _scope.changed(context=context, observers=(log,)),
            Body(self._name, place if isinstance(place, Graph) else None) as body,
        ):
            args, keywords = _tree.build(layout, [_as_parameter(body, leaf) for leaf in leaves])
            given, results = flatten_results(self.python_function(*args, **keywords))
            outputs = [convert(value, None, body) for value in given]
            captures = list(body.captures)
            shapes = [output.shape for output in outputs]
            variables = [variable for variable, handle in log.items() if handle in body.captures]
            bound_variables = [
                leaf for leaf in leaves if body.depends_on_variable_identity and isinstance(leaf, Variable)
            ]
            trace = _Trace(
                body.finish(captures, outputs), captures, results, shapes, variables, bound_variables
            )
            return trace, body.new_variables


def _with_variable_ids(key: Hashable, leaves: list[Any]) -> Hashable:
    """The key of a trace that serves only these very variables."""
    return key, tuple([id(leaf) for leaf in leaves if isinstance(leaf, Variable)])


def _drop_trace(owner: weakref.ref[TracedFunction], key: Hashable) -> None:
    if (traced := owner()) is not None:
        traced._traces.pop(key, None)


def _as_parameter(body: Body, leaf: Any) -> Any:
    if isinstance(leaf, Variable):
        return leaf._as_parameter(body)
    return body.add_parameter(leaf.dtype, leaf.shape) if isinstance(leaf, Value | TensorSpec) else leaf


@overload
def function(
    python_function: Callable[..., Any], *, input_signature: Sequence[TensorSpec] | None = None
) -> TracedFunction: ...
@overload
def function(
    *, input_signature: Sequence[TensorSpec] | None = None
) -> Callable[[Callable[..., Any]], TracedFunction]: ...
def function(
    python_function: Callable[..., Any] | None = None, *, input_signature: Sequence[TensorSpec] | None = None
) -> Any:
    """Makes a Python function run as one graph, which the library folds, fuses and plans as a whole.

    The Python code runs once for each signature: the types and shapes of the tensors, arrays and variables
    among the arguments, and the values of the other arguments. With `input_signature`, one trace serves all
    tensors that fit it.
    """
    if python_function is None:
        return functools.partial(function, input_signature=input_signature)
    return TracedFunction(python_function, input_signature)
