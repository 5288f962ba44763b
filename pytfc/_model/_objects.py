"""A model's saved objects and functions, used as they are after `tf.saved_model.load`."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytfc._binding._arrays import ConversionError, has_own_type, to_array
from pytfc._binding._calls import buffer_bytes, lib, text
from pytfc._eager._spec import TensorSpec, describe, shapes_fit
from pytfc._eager._value import Value
from pytfc._model import _structure
from pytfc._model._catalog import Trace, trace_of
from pytfc._model._composite import CompositeSpec, take_apart
from pytfc._model._signature import Signature
from pytfc._model._source import ModelSource
from pytfc._model._structure import Parameters, Slot
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

# How well a value fits an input. TensorFlow knows only the first two.
_EXACT, _CONVERTED, _FORCED, _UNFIT = range(4)


def _fit(value: Any, spec: TensorSpec) -> int:
    try:
        if isinstance(spec, CompositeSpec):
            parts = take_apart(value, spec)
            # Rows that could be a dense tensor go to a trace for one.
            least = _EXACT if hasattr(value, "values") else _FORCED
            return max(least, *(_fit(parts[key], part) for key, part in spec.parts.items()))
        if spec.dtype in (DType.variant, DType.resource):
            return _CONVERTED if isinstance(value, Value) else _UNFIT
        if hasattr(value, "row_splits") or hasattr(value, "dense_shape"):
            return _UNFIT
        if isinstance(value, Value):
            shape = value.shape
            dtype = value.dtype
            is_typed = True
            if dtype != spec.dtype and not (dtype.is_floating and spec.dtype.is_floating):
                return _UNFIT
        else:
            shape = to_array(value, spec.dtype)[0].shape
            dtype = to_array(value)[1]
            is_typed = has_own_type(value)
    except ConversionError:
        return _UNFIT
    if not shapes_fit(shape, spec.shape):
        return _UNFIT
    if dtype == spec.dtype:
        return _EXACT if is_typed else _CONVERTED
    keeps_kind = (dtype.is_integer and spec.dtype.is_integer) or spec.dtype.is_floating
    return _CONVERTED if keeps_kind and dtype is not DType.bool_ else _FORCED


def _brief(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return describe(value.dtype, value.shape)
    return f"{value!r:.60}"


class _Option(NamedTuple):
    trace: Trace
    parameters: Parameters
    arguments: dict[Any, Any]
    results: Any


class SavedFunction:
    """A `tf.function` of the model. A call runs the trace that its arguments fit."""

    def __init__(self, source: ModelSource, index: int) -> None:
        item = source.catalog.item(index)
        self._source = source
        self._path = text(item.path)
        self._options: list[_Option] = []
        self._signatures: dict[str, Signature] = {}
        for pointer in item.traces[0 : item.num_traces]:
            trace = trace_of(pointer)
            spec = buffer_bytes(item.function_spec)
            parameters = Parameters.decode(spec) if spec else Parameters(list(trace.info.inputs), {})
            arguments = parameters.bind(*_structure.decode(buffer_bytes(pointer.arguments)) or ((), {}))
            results = _structure.decode(buffer_bytes(pointer.results))
            self._options.append(_Option(trace, parameters, arguments or {}, results))

    def _inputs_for(
        self, option: _Option, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        given = option.parameters.bind(args, kwargs)
        found = dict[int, Any]()
        if given is not None and len(self._options) == 1:
            # A concrete function has its constants built in.
            given = {k: v for k, v in option.arguments.items() if not isinstance(v, Slot)} | given
        if not _structure.match(option.arguments, given, found):
            return None
        if any(isinstance(value, Slot) for value in found.values()):
            return None
        return {key: found.get(index) for index, key in enumerate(option.trace.info.inputs)}

    def _choose(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[_Option, dict[str, Any]] | None:
        pairs = [
            (o, inputs) for o in self._options if (inputs := self._inputs_for(o, args, kwargs)) is not None
        ]
        if len(pairs) < 2:
            return pairs[0] if pairs else None  # The signature says best what is wrong with a tensor.
        fits = [
            max((_fit(inputs[key], spec) for key, spec in option.trace.info.inputs.items()), default=_EXACT)
            for option, inputs in pairs
        ]
        return pairs[fits.index(min(fits))] if min(fits) < _UNFIT else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives arrays, nested as the function nests them. It gives tensors where a `Signature` would."""
        chosen = self._choose(args, kwargs)
        if chosen is None:
            given = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in kwargs.items())]
            raise InvalidArgumentError(
                f"No trace of {self._path} takes ({', '.join(given)}). It was saved with: {self._traces()}"
            )
        (trace, _, _, results), inputs = chosen
        if trace.key not in self._signatures:
            self._signatures[trace.key] = Signature.of_trace(trace, self._source)
        return _structure.fill(results, list(self._signatures[trace.key](inputs).values()))

    def _traces(self) -> str:
        listed = (
            [*(f"{k}: {s}" for k, s in o.trace.info.inputs.items()), o.trace.constants] for o in self._options
        )
        return "; ".join(f"({', '.join(filter(None, parts))})" for parts in listed) or "none"

    def __repr__(self) -> str:
        return f"<SavedFunction {self._path}: {self._traces()}>"


class SavedObject:
    """Its attributes are its children: functions, variables, constants, lists, dicts and other objects."""

    def __init__(self, source: ModelSource, index: int) -> None:
        self._source = source
        self._item = source.catalog.item(index)
        self._made: dict[str, Any] = {}

    @functools.cached_property
    def _children(self) -> dict[str, int]:
        count = self._item.num_children if self._item else 0
        return {text(self._item.child_names[at]): self._item.children[at] for at in range(count)}

    def _child(self, name: str) -> Any:
        source = self._source
        index = self._children[name]
        kind = source.catalog.item(index).kind
        if kind == lib.TFC_SAVED_CONSTANT:
            return source.session.run(source.catalog.tensor(source.session.graph, index))
        if kind == lib.TFC_SAVED_VARIABLE:
            return source.state.variables[source.catalog.tensor(source.session.graph, index).operation.name]
        if name not in self._made:
            classes = {
                lib.TFC_SAVED_FUNCTION: SavedFunction,
                lib.TFC_SAVED_LIST: _List,
                lib.TFC_SAVED_DICT: _Dict,
            }
            self._made[name] = classes.get(kind, SavedObject)(source, index)
        return self._made[name]

    def __getattr__(self, name: str) -> Any:
        if "_made" not in vars(self):  # As while it is copied.
            raise AttributeError(name)
        if name not in self._children:
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return self._child(name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "__call__" not in self._children:
            raise TypeError(f"{self!r} was saved without a __call__")
        return self._child("__call__")(*args, **kwargs)

    def __dir__(self) -> list[str]:
        return [*self._children]

    def __repr__(self) -> str:
        path = text(self._item.path) if self._item else ""
        names = ", ".join(name for name in self._children if name == "__call__" or not name.startswith("_"))
        return f"<SavedObject {path or 'at the root'}: {names:.400}>"


class _List(SavedObject, Sequence[Any]):
    """An item that TensorFlow does not save, such as a number, is None."""

    def __len__(self) -> int:
        return max((int(name) + 1 for name in self._children if name.isdecimal()), default=0)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[at] for at in chosen]
        return self._child(str(chosen)) if str(chosen) in self._children else None


class _Dict(SavedObject, Mapping[str, Any]):
    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[str]:
        return iter(self._children)

    def __getitem__(self, key: str) -> Any:
        return self._child(key)
