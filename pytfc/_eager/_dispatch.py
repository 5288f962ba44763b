"""A call of `pytfc.ops.Name`: its arguments are bound and converted, then it runs or joins a graph."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pytfc import ops
from pytfc._binding import _attrs, _proto
from pytfc._binding._arrays import ConversionError, has_own_type, to_array
from pytfc._binding._calls import (
    NULL,
    buffer_bytes,
    call_for_bytes,
    lib,
    new_status,
    own,
    raise_status,
    spare_statuses,
)
from pytfc._binding._op_signature import Argument, OpSignature, identifier, is_public
from pytfc._binding._tensor import Tensor
from pytfc._eager import _execute, _scope
from pytfc._eager._context import Context, default_context
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Output
from pytfc._handle import TensorHandle, from_array, from_number, wrap
from pytfc._variable import Variable
from pytfc.dtypes import DType, as_dtype
from pytfc.errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    import inspect

_MAX_OUTPUTS = 1 << 20
# tf.raw_ops knows these arguments by other names, which work here too.
_ALIASES = dict.fromkeys(["reduction_indices", "squeeze_dims", "split_dim", "dim"], "axis") | {
    "seq_dim": "seq_axis",
    "batch_dim": "batch_axis",
    "t": "x",
    "e": "y",
}
_run_simple = lib.TFC_OpRunSimple


def _values_in(items: Iterable[Any]) -> list[Value]:
    found = []
    for item in items:
        if isinstance(item, Value):
            found.append(item)
        elif isinstance(item, list | tuple):
            found += _values_in(item)
    return found


def choose_place(inputs: Iterable[Any]) -> Graph | Context:
    """The selected graph, or that of an input; else the selected context, or that of an input."""
    scope = _scope.current()
    if scope.graph is not None:
        return scope.graph
    context = scope.context
    for value in _values_in(inputs):
        source = value.handle if isinstance(value, Variable) else value
        if isinstance(source, Output):
            return source.graph
        if context is None and isinstance(source, TensorHandle):
            context = source._context
    return context or default_context()


def convert(value: TensorLike, dtype: DType | None, place: Graph | Context) -> Value:
    """`dtype` is for what has no type yet: a Value keeps its own, and the op will check it."""
    if isinstance(value, Variable):
        if dtype is not DType.resource:
            if isinstance(place, Context) and _scope.current().graph is None:
                return value.read()
            with place.as_default():
                return value.read()
        value = value.handle
    if isinstance(value, Value):
        return place._adopt(value) if isinstance(place, Graph) else value
    if isinstance(value, list | tuple) and (inner := _values_in(value)):
        # As in the shape [rows, -1], whose parts need not all have the type of the whole.
        dtype = dtype or inner[0].dtype
        parts = [convert(item, dtype, place) for item in value]
        return ops.Pack([p.astype(dtype) if p.dtype.is_integer and p.dtype != dtype else p for p in parts])
    if isinstance(place, Context) and (scalar := from_number(value, dtype, place)) is not None:
        return scalar
    array, dtype = to_array(value, value.dtype if isinstance(value, Tensor) and not dtype else dtype)
    return place._constant(array, dtype) if isinstance(place, Graph) else from_array(array, dtype, place)


def _shared_type(values: Sequence[TensorLike], default: DType | None = None) -> DType | None:
    """The type for inputs that share one: that of a tensor, else of an array, else the widest."""
    for value in _values_in(values):
        return value.dtype
    for value in values:
        if has_own_type(value):
            return value.dtype if isinstance(value, Tensor) else to_array(value)[1]
    kinds = [dtype for array, dtype in map(to_array, values) if array.size]
    widest = max(
        kinds, key=lambda kind: (kind.is_complex, kind.is_floating, kind.dtype.itemsize), default=None
    )
    if default is None or widest is None:
        return widest or default
    return default if widest is DType.int32 and default is not DType.bool_ else widest


def as_values(values: Sequence[TensorLike], dtype: DType | None = None, beside: Any = None) -> list[Value]:
    """Makes tensors of one type, in the place where an op on them and on `beside` would go."""
    place, dtype = choose_place([beside, values]), dtype or _shared_type(values)
    return [convert(value, dtype, place) for value in values]


class Op:
    """One op, as a Python function."""

    def __init__(self, signature: OpSignature) -> None:
        self._signature = signature
        self.__name__ = self.__qualname__ = signature.name
        attrs = signature.settable_attrs()
        self._names = [argument.name for argument in signature.inputs] + attrs
        self._keywords = {spelling: name for name in self._names for spelling in (name, identifier(name))}
        self._keywords = {
            alias: name for name, alias in _ALIASES.items() if name in self._names
        } | self._keywords
        self._required = [name for name in self._names if name not in signature.defaults]
        is_simple = len(signature.outputs) == 1 and not (
            signature.has_input_list or signature.has_output_list
        )
        self._simple_arity = len(signature.inputs) if is_simple and len(signature.inputs) in (1, 2) else -1

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        # The usual eager op takes this fast path: one call into C, with an op that the slow path prepared.
        if len(args) == self._simple_arity and not keywords:
            x = args[0]
            y = args[-1]
            if type(x) is TensorHandle and type(y) is TensorHandle:
                scope = _scope.current()
                context = scope.context or x._context
                op = context._ops.get(self.__name__)
                first = x._pointer
                second = y._pointer
                if op and first and second and not (scope.graph or scope.device or scope.cancellation):
                    try:
                        status = spare_statuses.pop()
                    except IndexError:
                        status = new_status()
                    result = _run_simple(op, first, second if len(args) == 2 else NULL, status)
                    if not result:
                        raise_status(status)
                    spare_statuses.append(status)
                    return wrap(result, context)
        return self._apply(args, keywords)

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._names):
            raise TypeError(f"{self!r} got {len(args)} arguments")
        given = dict(zip(self._names, args, strict=False))
        for keyword, value in keywords.items():
            name = self._keywords.get(keyword)
            if name is None or name in given:
                raise TypeError(
                    f"{self!r} got {'two values for' if name else 'the unknown argument'} {keyword}"
                )
            given[name] = value
        for name in self._required:
            if name not in given:
                raise TypeError(f"{self!r} lacks the argument {name}")
        return given

    def _input_type(self, argument: Argument, groups: list[list[Any]]) -> DType | None:
        signature = self._signature
        attr = argument.type_attr
        if not attr:
            return DType(argument.type) if argument.type else None
        pairs = zip(signature.inputs, groups, strict=True)
        values = [value for other, group in pairs if other.type_attr == attr for value in group]
        default = signature.defaults.get(attr)
        dtype = _shared_type(values, DType(default["type"]) if default else None)
        allowed = signature.allowed_types.get(attr)
        if dtype and allowed and dtype not in allowed and not any(map(has_own_type, values)):
            # Python's numbers take a wider type if the op needs one, as in Sqrt(4).
            wider = [DType.int64] if dtype.is_integer else []
            wider += [DType.float32, DType.float64, DType.complex64]
            return next((other for other in wider if other in allowed), dtype)
        return dtype

    def _convert_inputs(self, given: dict[str, Any]) -> tuple[list[list[Value]], Graph | Context]:
        groups = []
        for argument in self._signature.inputs:
            value = given.pop(argument.name)
            if argument.is_list and not isinstance(value, list | tuple | np.ndarray | Value):
                raise TypeError(f"The input {argument.name} of {self.__name__} is a list of tensors")
            groups.append(list(value) if argument.is_list else [value])
        place = choose_place(groups)
        converted = []
        for argument, group in zip(self._signature.inputs, groups, strict=True):
            try:
                is_ready = all(type(value) is TensorHandle for value in group)
                dtype = None if is_ready else self._input_type(argument, groups)
                converted.append([convert(value, dtype, place) for value in group])
            except ConversionError as error:
                raise ConversionError(f"Input {argument.name} of {self.__name__}: {error}") from None
        return converted, place

    def _output_lengths(self, groups: list[list[Value]], attrs: dict[str, Any]) -> list[int]:
        signature = self._signature
        if not signature.has_output_list:
            return [1] * len(signature.outputs)
        known = {
            a.number_attr or a.type_list_attr: len(g) for a, g in zip(signature.inputs, groups, strict=True)
        }

        def length(name: str) -> int:
            if name in known:
                return known[name]
            value = attrs[name] if name in attrs else _attrs.from_message(signature.defaults[name])
            return max(0, operator.index(value)) if signature.attr_types[name] == "int" else len(value)

        lengths = [length(a.number_attr or a.type_list_attr) if a.is_list else 1 for a in signature.outputs]
        if sum(lengths) > _MAX_OUTPUTS:
            raise InvalidArgumentError(f"{signature.name} would have more than {_MAX_OUTPUTS} outputs")
        return lengths

    def _apply(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        signature = self._signature
        node_name = keywords.pop("name", None) if keywords and signature.takes_node_name() else None
        attrs = self._bind(args, keywords)
        groups, place = self._convert_inputs(attrs)
        if "value" in attrs and signature.attr_types["value"] == "tensor" and "dtype" in attrs:
            attrs["value"] = Tensor(attrs["value"], as_dtype(attrs["dtype"]))
        for name in signature.function_attrs:
            value = attrs.get(name)
            for function in value if isinstance(value, list | tuple) else [value]:
                if isinstance(function, Function):
                    function._add_to(place)
        lengths = self._output_lengths(groups, attrs)
        results: Sequence[Value]
        if isinstance(place, Graph):
            operation = place._add_op(signature, groups, attrs, node_name)
            results = operation.outputs
            if not signature.outputs:
                return operation
        else:
            op = _execute.prepared_op(place, signature, attrs, _scope.current())
            list_lengths = [len(g) for a, g in zip(signature.inputs, groups, strict=True) if a.is_list]
            results = _execute.run(
                place, op, [v for group in groups for v in group], list_lengths, sum(lengths)
            )
        grouped = []
        start = 0
        for argument, length in zip(signature.outputs, lengths, strict=True):
            grouped.append(list(results[start : start + length]) if argument.is_list else results[start])
            start += length
        return grouped[0] if len(grouped) == 1 else tuple(grouped) or None

    @property
    def __signature__(self) -> inspect.Signature:
        from inspect import Parameter, Signature

        defaults = {name: _attrs.from_message(value) for name, value in self._signature.defaults.items()}
        names = list(self._names)
        if self._signature.takes_node_name():
            names.append("name")
            defaults["name"] = None
        kind = Parameter.POSITIONAL_OR_KEYWORD
        return Signature(
            [Parameter(identifier(n), kind, default=defaults.get(n, Parameter.empty)) for n in names]
        )

    def __repr__(self) -> str:
        return f"{self.__name__}{self.__signature__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return find_op, (self.__name__,)


def op_names() -> list[str]:
    op_list = _proto.decode("OpList", buffer_bytes(own(lib.TF_GetAllOpList(), lib.TF_DeleteBuffer)))
    return [op["name"] for op in op_list["op"] if is_public(op["name"])]


def find_op(name: str) -> Op:
    try:
        if is_public(name):
            op_def = call_for_bytes(lib.TF_GraphGetOpDef, Graph().pointer, name.encode())
            return Op(OpSignature(_proto.decode("OpDef", op_def)))
    except NotFoundError:
        pass
    import difflib

    by_lower = {} if name.startswith("_") else {other.lower(): other for other in op_names()}
    near = difflib.get_close_matches(name.lower().replace("_", ""), by_lower, n=1)
    raise AttributeError(f"There is no op {name!r}" + "".join(f". Did you mean {by_lower[n]}?" for n in near))
