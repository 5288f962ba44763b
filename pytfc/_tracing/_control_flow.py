"""Branches and loops that work both eagerly and in a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pytfc import ops
from pytfc._eager._context import Context
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import Shape, common_shape, describe
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Output
from pytfc._tracing import _tree
from pytfc._tracing._body import Body
from pytfc._tracing._traced_function import flatten_results
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

_Result = TypeVar("_Result")


def _condition(value: TensorLike, place: Graph | Context) -> Value:
    result = convert(value, None, place)
    if result.dtype is not DType.bool_ or result.shape not in ((), None):
        raise InvalidArgumentError(
            f"A condition is a scalar bool, but got {describe(result.dtype, result.shape)}"
        )
    return result


def _has_state(*functions: Function) -> bool:
    return any(function._signature.is_stateful for function in functions)


def _with_shapes(outputs: Sequence[Value], shapes: Sequence[Shape]) -> Sequence[Value]:
    for output, shape in zip(outputs, shapes, strict=True):
        assert isinstance(output, Output)
        output.set_shape(shape)
    return outputs


def cond(
    condition: TensorLike, if_true: Callable[[], _Result], if_false: Callable[[], Any] = lambda: None
) -> _Result:
    """Gives `if_true()` or `if_false()`. In a graph both are traced, and must agree in form and type."""
    place = choose_place([condition])
    condition = _condition(condition, place)
    if isinstance(place, Context):
        return if_true() if condition else if_false()
    first = Body("if_true", place)
    second = Body("if_false", place)
    try:
        with first.as_default():
            given, form = flatten_results(if_true())
        with second.as_default():
            other_given, other_form = flatten_results(if_false())
        if form != other_form:
            raise InvalidArgumentError("The two branches must give the same number and nesting of tensors")
        results = []
        other_results = []
        for a, b in zip(given, other_given, strict=True):
            dtype = next((side.dtype for side in (a, b) if isinstance(side, Value)), None)
            results.append(convert(a, dtype, first))
            other_results.append(convert(b, dtype or results[-1].dtype, second))
        types, other_types = ([value.dtype for value in side] for side in (results, other_results))
        if types != other_types:
            raise InvalidArgumentError(f"One branch gives {types}, and the other {other_types}")
        shapes = [common_shape(a.shape, b.shape) for a, b in zip(results, other_results, strict=True)]
        captures = list({**first.captures, **second.captures})
        branches = first.finish(captures, results), second.finish(captures, other_results)
    finally:
        first.close()
        second.close()
    op = ops.If if _has_state(*branches) else ops.StatelessIf
    outputs = op(condition, captures, Tout=types, then_branch=branches[0], else_branch=branches[1])
    return form.build(_with_shapes(outputs, shapes))  # type: ignore[no-any-return]


class _Loop:
    def __init__(
        self, condition: Callable[..., Any], body: Callable[..., Any], variables: Sequence[Any]
    ) -> None:
        leaves, self.layout = _tree.flatten(tuple(variables))
        self.condition = condition
        self.body = body
        self.place = choose_place(leaves)
        if any(isinstance(leaf, Variable) for leaf in leaves):
            raise TypeError(
                "A loop's body can use a Variable directly. To loop over its value, pass its read()"
            )
        self.initial = [convert(leaf, None, self.place) for leaf in leaves]

    def test(self, values: Sequence[Value], place: Graph | Context) -> Value:
        return _condition(self.condition(*_tree.build(self.layout, values)), place)

    def step(self, values: Sequence[Value], place: Graph | Context) -> list[Value]:
        leaves, _ = _tree.flatten(self.body(*_tree.build(self.layout, values)))
        if len(leaves) != len(values):
            raise InvalidArgumentError(
                f"The loop has {len(values)} tensors, but its body gives {len(leaves)}"
            )
        results = [convert(leaf, value.dtype, place) for leaf, value in zip(leaves, values, strict=True)]
        for before, after in zip(values, results, strict=True):
            if before.dtype != after.dtype:
                raise InvalidArgumentError(f"The loop's body turns {before.dtype} into {after.dtype}")
        return results

    def run(self, context: Context) -> Sequence[Value]:
        values = self.initial
        while self.test(values, context):
            values = self.step(values, context)
        return values

    def _parameters(self, body: Body, shapes: Sequence[Shape]) -> list[Output]:
        return [
            body.add_parameter(value.dtype, shape) for value, shape in zip(self.initial, shapes, strict=True)
        ]

    def trace(self, graph: Graph) -> Sequence[Value]:
        shapes = [value.shape for value in self.initial]
        while True:
            with Body("loop_body", graph) as body:
                results = self.step(self._parameters(body, shapes), body)
                # A size that the body changes is unknown inside it, so it is traced again on those terms.
                relaxed = [common_shape(shape, r.shape) for shape, r in zip(shapes, results, strict=True)]
                if relaxed != shapes:
                    shapes = relaxed
                    continue
                with Body("loop_condition", graph) as test:
                    goes_on = self.test(self._parameters(test, shapes), test)
                    captures = list({**body.captures, **test.captures})
                    condition = test.finish(captures, [goes_on])
                step = body.finish(captures, [*results, *map(body.capture, captures)])
            op = ops.While if _has_state(condition, step) else ops.StatelessWhile
            all_shapes = [*shapes, *(value.shape for value in captures)]
            with graph.as_default():
                outputs = op([*self.initial, *captures], cond=condition, body=step, output_shapes=all_shapes)
            return _with_shapes(outputs[: len(shapes)], shapes)


def while_loop(
    condition: Callable[..., TensorLike], body: Callable[..., Any], variables: Sequence[Any]
) -> Any:
    """Repeats `variables = body(*variables)` while `condition(*variables)`, and gives them as a tuple.

    Their types are fixed, and their shapes may change.
    """
    loop = _Loop(condition, body, variables)
    values = loop.run(loop.place) if isinstance(loop.place, Context) else loop.trace(loop.place)
    return _tree.build(loop.layout, values)
