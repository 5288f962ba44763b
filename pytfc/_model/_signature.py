"""One way to call a model: its inputs by key, and their conversion."""

from __future__ import annotations

import functools
import types
from collections.abc import Mapping
from typing import Any

from pytfc._binding._arrays import Array, ConversionError, to_array
from pytfc._binding._calls import NULL, Pointer, call, ffi, lib, text
from pytfc._binding._tensor import new_tensor
from pytfc._eager import _scope
from pytfc._eager._context import Context
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import Shape, TensorSpec, describe, shapes_fit
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._graph import Graph, Output
from pytfc._graph._session import Port, take_results
from pytfc._handle import TensorHandle
from pytfc._model._catalog import Trace
from pytfc._model._composite import CompositeSpec, put_together, take_apart
from pytfc._model._info import SignatureInfo
from pytfc._model._source import ModelSource
from pytfc._tracing._body import Body
from pytfc.dtypes import DType
from pytfc.errors import ClosedError, InvalidArgumentError


class Signature:
    """One way to call a model. `inputs` and `outputs` give the `TensorSpec` for each key."""

    def __init__(self, key: str, info: SignatureInfo, source: ModelSource) -> None:
        self.key = key
        self._session = source.session
        self._source = source
        self.inputs: Mapping[str, TensorSpec] = types.MappingProxyType(info.inputs)
        self.outputs: Mapping[str, TensorSpec] = types.MappingProxyType(info.outputs)
        self._info = info
        self._ports = dict[str, Port]()
        self._fetches = info.fetches
        self._has_parts = any(
            isinstance(s, CompositeSpec) for s in (*info.inputs.values(), *info.outputs.values())
        )

    @classmethod
    def of_trace(cls, trace: Trace, source: ModelSource) -> Signature:
        if source.session.closed:
            raise ClosedError("This Model is closed")
        graph = source.session.graph
        source.catalog.add_trace(graph, trace)
        # Only the graph knows the types of the parts of a tensor that is neither sparse nor ragged.
        parts = trace.info.by_parts()
        for spec in (*parts.inputs.values(), *parts.outputs.values()):
            spec.dtype = graph.output(spec.name).dtype
        return cls(trace.key, trace.info, source)

    @functools.cached_property
    def _by_parts(self) -> Signature:
        """The same, with the dense parts of its sparse and ragged tensors as inputs and outputs."""
        return Signature(self.key, self._info.by_parts(), self._source)

    def __call__(self, /, *args: Any, **named: Any) -> dict[str, Any]:
        """Takes the inputs by key, or as one dict. The only input needs no key.

        Gives arrays. Given a tensor, under a tape or in a traced function, it gives tensors, with gradients.
        """
        return self._call(self._by_key(args, named))

    def _call_by_parts(self, named: dict[str, Any]) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for key, value in named.items():
            spec = self.inputs[key]
            try:
                inputs |= take_apart(value, spec) if isinstance(spec, CompositeSpec) else {key: value}
            except ConversionError as error:
                raise ConversionError(self._mistake(f"Input {key!r}: {error}")) from None
        results = self._by_parts._call(inputs)
        return {
            key: put_together(results, spec) if isinstance(spec, CompositeSpec) else results[key]
            for key, spec in self.outputs.items()
        }

    def _call(self, named: dict[str, Any]) -> dict[str, Any]:
        session = self._session._pointer
        scope = _scope.current()
        if session is None:
            raise ClosedError("This Model is closed")
        if self._has_parts:
            return self._call_by_parts(named)
        if (
            scope.observers
            or isinstance(scope.graph, Body)
            or any(isinstance(v, Value) for v in named.values())
        ):
            return self._call_as_function(named)
        self._source.wait_for_writes()
        arrays = {}
        tensors = {}
        for key, value in named.items():
            spec = self.inputs[key]
            arrays[spec.name] = array = self._convert(key, value)
            tensors[spec.name] = new_tensor(array, spec.dtype, share=True)
        wanted = [name for name in self._fetches if name not in arrays]
        values = dict(zip(wanted, self._run(session, tensors, wanted), strict=True))
        return {
            key: values[spec.name] if spec.name in values else arrays[spec.name].copy()
            for key, spec in self.outputs.items()
        }

    def _call_as_function(self, named: dict[str, TensorLike]) -> dict[str, Any]:
        self._source.refuse_if_confined("be given tensors, differentiated or traced")
        place = choose_place(named.values())
        if self._source.is_int8:
            return self._call_in_session(named, place)
        feeds = {}
        for key, value in named.items():
            spec = self.inputs[key]
            given = convert(
                value if isinstance(value, Value) else self._convert(key, value), spec.dtype, place
            )
            if given.dtype != spec.dtype and given.dtype.is_floating and spec.dtype.is_floating:
                if isinstance(given, TensorHandle):
                    self._convert(key, given)  # Refuses a value that overflows.
                given = given.astype(spec.dtype)
            if given.dtype != spec.dtype or not shapes_fit(given.shape, spec.shape):
                raise self._wrong_input(key, given.dtype, given.shape)
            feeds[spec.name] = given
        results = self._source.state.call(feeds, self._fetches, place)[: len(self.outputs)]
        for result, spec in zip(results, self.outputs.values(), strict=True):
            if isinstance(result, Output) and shapes_fit(result.shape, spec.shape):
                result.set_shape(spec.shape)
        return dict(zip(self.outputs, results, strict=True))

    def _call_in_session(self, named: dict[str, TensorLike], place: Graph | Context) -> dict[str, Any]:
        """Only the session has the rounded weights."""
        if _scope.current().observers or isinstance(place, Graph):
            self._source.refuse_if_int8("be differentiated or traced")
        arrays = {key: self._convert(key, value) for key, value in named.items()}
        return {
            key: convert(value, self.outputs[key].dtype, place) for key, value in self._call(arrays).items()
        }

    def _run(self, session: Pointer, feeds: dict[str, Pointer], wanted: list[str]) -> list[Array]:
        if not wanted:
            return []
        inputs = [self._port(name) for name in feeds]
        outputs = [self._port(name) for name in wanted]
        results = ffi.new("TF_Tensor *[]", len(outputs))
        lists = inputs, list(feeds.values()), len(inputs), outputs, results, len(outputs), NULL, 0
        call(lib.TF_SessionRun, session, NULL, *lists, NULL)
        return take_results(results)

    def _port(self, name: str) -> Port:
        if name not in self._ports:
            self._ports[name] = self._session._port(name)
        return self._ports[name]

    def _mistake(self, what: str) -> str:
        return f"{what}. The signature is {self}"

    def _by_key(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if len(args) == 1 and isinstance(args[0], Mapping):
            named = {**args[0], **named}
        elif args:
            required = self.required_inputs()
            if len(args) > 1 or len(required) != 1 or required[0] in named:
                raise InvalidArgumentError(self._mistake("Give each input by its key"))
            named = {**named, required[0]: args[0]}
        if named.keys() != self.inputs.keys():
            if unknown := [key for key in named if key not in self.inputs]:
                raise InvalidArgumentError(
                    self._mistake(f"There is no input {', '.join(map(repr, unknown))}")
                )
            if missing := [key for key in self.required_inputs() if key not in named]:
                raise InvalidArgumentError(
                    self._mistake(f"No value was given for {', '.join(map(repr, missing))}")
                )
        return named

    def required_inputs(self) -> list[str]:
        """The keys of the inputs that the graph has no default for."""
        session = self._session._pointer  # It keeps the graph alive.
        if session is None:
            raise ClosedError("This Model is closed")
        kinds = {
            key: spec.name and text(lib.TF_OperationOpType(self._port(spec.name)[0]))
            for key, spec in self.inputs.items()
        }
        return [key for key, kind in kinds.items() if kind != "PlaceholderWithDefault"]

    def convert_inputs(self, inputs: Mapping[str, TensorLike]) -> dict[str, Array]:
        """Checks and converts inputs as a call does, for a caller who uses them many times."""
        return {key: self._convert(key, value) for key, value in self._by_key((), dict(inputs)).items()}

    def _convert(self, key: str, value: TensorLike) -> Array:
        spec = self.inputs[key]
        try:
            array, _ = to_array(value, spec.dtype)
        except ConversionError as error:
            raise ConversionError(self._mistake(f"Input {key!r}: {error}")) from None
        if array.shape != spec.shape and not shapes_fit(array.shape, spec.shape):
            raise self._wrong_input(key, spec.dtype, array.shape)
        return array

    def _wrong_input(self, key: str, dtype: DType, shape: Shape) -> InvalidArgumentError:
        spec = self.inputs[key]
        lacks_batch = shape is not None and spec.shape is not None and shapes_fit((1, *shape), spec.shape)
        advice = " (for a batch of one, add a first axis)" if lacks_batch else ""
        return InvalidArgumentError(
            self._mistake(f"Input {key!r} must be {spec}, but is {describe(dtype, shape)}{advice}")
        )

    def __str__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{k}: {spec}" for k, spec in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"{self.key}({inputs}) -> ({outputs})"

    def __repr__(self) -> str:
        return f"<Signature {self}>"
