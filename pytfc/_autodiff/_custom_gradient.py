"""`@pytfc.custom_gradient` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pytfc import ops
from pytfc._autodiff._recorders import as_source
from pytfc._binding import _callbacks
from pytfc._binding._calls import Pointer, call, lib
from pytfc._binding._op_signature import OpSignature
from pytfc._binding._tensor import Tensor
from pytfc._eager import _scope
from pytfc._eager._context import Context
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import describe, shapes_fit
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._graph import Graph
from pytfc._handle import TensorHandle, wrap
from pytfc._tracing import _tree
from pytfc._tracing._body import Body
from pytfc._tracing._traced_function import VariableLog
from pytfc._variable import Variable
from pytfc.errors import InvalidArgumentError

_IDENTITY_WITH_GRADIENT = OpSignature(
    {
        "name": "IdentityN",
        "input_arg": [{"name": "input", "type_list_attr": "T"}],
        "attr": [
            {"name": "_custom_gradient", "type": "func"},
            {"name": "_custom_gradient_sizes", "type": "list(int)"},
        ],
    }
)


def stop_gradient(value: TensorLike) -> Value:
    """The same value, as a constant."""
    return ops.StopGradient(value)


class _Backward:
    """The user's gradient function, with checks. Of the inputs it holds only the types and shapes."""

    def __init__(
        self, function: Callable[..., Any], inputs: Sequence[Value], variables: list[Variable]
    ) -> None:
        self._function = function
        self._variables = variables
        self._specs = [(value.dtype, value.shape) for value in (*inputs, *variables)]

    def __call__(self, gradients: Sequence[Value | None], place: Graph | Context) -> list[Value | None]:
        with place.as_default():
            result = self._function(*gradients, **({"variables": self._variables} if self._variables else {}))
        given = _tree.flatten(result)[0]
        if len(given) != len(self._specs):
            raise InvalidArgumentError(
                f"A custom gradient gave {len(given)} gradients, but must give {len(self._specs)}"
            )
        results: list[Value | None] = []
        for item, (dtype, shape) in zip(given, self._specs, strict=True):
            value = None if item is None or not dtype.has_gradient else convert(item, dtype, place)
            if value is not None and (value.dtype != dtype or not shapes_fit(value.shape, shape)):
                raise InvalidArgumentError(
                    f"A custom gradient gave {describe(value.dtype, value.shape)} "
                    f"for {describe(dtype, shape)}"
                )
            results.append(value)
        return results


def _call_backward(
    loan: Pointer, output_gradients: Pointer, num_outputs: int, input_gradients: Pointer, num_inputs: int
) -> None:
    backward, context = _callbacks.borrowed(loan)
    given = [
        wrap(call(lib.TFE_TensorHandleCopySharingTensor, handle), context) if handle else None
        for handle in output_gradients[0:num_outputs]
    ]
    with _scope.changed(graph=None):
        for index, value in enumerate(backward(given, context)):
            if value is not None:
                input_gradients[index] = call(lib.TFE_TensorHandleCopySharingTensor, value.pointer)


@functools.cache
def _c_backward() -> Pointer:
    return _callbacks.callback("TFC_BackwardFunction", _call_backward)


def _attach_eagerly(
    context: Context, backward: _Backward, sources: Sequence[Value], results: Sequence[Value]
) -> Sequence[Value]:
    outputs = [stop_gradient(result) for result in results]
    inputs, fresh = (
        [v.pointer for v in side if isinstance(v, TensorHandle)]
        for side in (map(as_source, sources), outputs)
    )
    lists = context.pointer, inputs, len(inputs), fresh, len(fresh), _c_backward()
    call(lib.TFC_RecordOperation, *lists, _callbacks.lend((backward, context)), _callbacks.RELEASE)
    return outputs


def _attach_in_graph(
    graph: Graph, backward: _Backward, sources: Sequence[Value], results: Sequence[Value]
) -> Sequence[Value]:
    differentiable = [result for result in results if result.dtype.has_gradient]
    with Body("custom_gradient", graph) as body:
        seeds = [body.add_parameter(r.dtype, r.shape) if r.dtype.has_gradient else None for r in results]
        pairs = [pair for pair in zip(sources, backward(seeds, body), strict=True) if pair[1] is not None]
        captures = list(body.captures)
        function = body.finish(captures, [gradient for _, gradient in pairs if gradient is not None])
    function._add_to(graph)
    inputs = [
        graph._adopt(value)
        for value in (*differentiable, *(as_source(source) for source, _ in pairs), *captures)
    ]
    attrs = {"_custom_gradient": function, "_custom_gradient_sizes": [len(differentiable), len(pairs)]}
    outputs = iter(
        graph._add_op(_IDENTITY_WITH_GRADIENT, [inputs], attrs, None).outputs if differentiable else ()
    )
    return [next(outputs) if result.dtype.has_gradient else result for result in results]


def custom_gradient(forward: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorates a function that gives its result and a function for its gradient.

    That one takes a gradient for each tensor of the result, and gives one, or None, for each tensor among the
    positional arguments. If `forward` uses other trainable variables, it also takes them as `variables=`, and
    gives a pair: the gradients for the arguments, and a list for the variables.
    """

    @functools.wraps(forward)
    def decorated(*args: Any, **keywords: Any) -> Any:
        leaves, layout = _tree.flatten(args)
        place = choose_place(leaves)
        log = VariableLog()
        is_tensor = [isinstance(leaf, Value | Tensor) or hasattr(leaf, "__array__") for leaf in leaves]
        leaves = [
            convert(leaf, None, place) if flag else leaf for leaf, flag in zip(leaves, is_tensor, strict=True)
        ]
        inputs = [leaf for leaf in leaves if isinstance(leaf, Value)]
        with _scope.changed(observers=(*_scope.current().observers, log)):
            result, gradient_function = forward(*_tree.build(layout, leaves), **keywords)
            given, result_layout = _tree.flatten(result)
            results = [convert(value, None, place) for value in given]
        variables = [variable for variable in log if variable.trainable]
        backward = _Backward(gradient_function, inputs, variables)
        sources = [*inputs, *variables]
        if isinstance(place, Graph):
            return _tree.build(result_layout, _attach_in_graph(place, backward, sources, results))
        return _tree.build(result_layout, _attach_eagerly(place, backward, sources, results))

    return decorated
