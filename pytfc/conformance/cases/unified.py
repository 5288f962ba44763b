"""The calls that either run ops or trace them."""

from collections.abc import Callable
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import FLOAT, INT32, Context, handle_value, new_handle
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code


def _eager(c: Api) -> Any:
    return c.TF_NewEagerExecutionContext(c.TFE_NewContextOptions())


def _tracing(c: Api, name: str = "traced") -> Any:
    c.TF_SetTracingImplementation("graphdef")
    return c.TF_CreateFunction(name)


def _wrap(c: Api, value: Any) -> Any:
    return c.TF_CreateAbstractTensorFromEagerTensor(new_handle(c, value))


def _value(c: Api, tensor: Any) -> Any:
    return handle_value(c, c.TF_AbstractTensorGetEagerTensor(tensor))


def _op(c: Api, context: Any, op_type: str, name: str = "") -> Any:
    op = c.TF_NewAbstractOp(context)
    c.TF_AbstractOpSetOpType(op, op_type)
    if name:
        c.TF_AbstractOpSetOpName(op, name)
    return op


def _execute(c: Api, op: Any, *inputs: Any, count: int = 1) -> list[Any]:
    outputs = c.TF_NewOutputList()
    c.TF_OutputListSetNumOutputs(outputs, count)
    c.TF_ExecuteOperation(op, len(inputs), list(inputs), outputs)
    return [c.own(c.TF_OutputListGet(outputs, index)) for index in range(c.TF_OutputListNumOutputs(outputs))]


def _traced(c: Api, context: Any, op_type: str, *inputs: Any, **types: DType) -> Any:
    op = _op(c, context, op_type, "node")
    for name, dtype in types.items():
        c.TF_AbstractOpSetAttrType(op, name, dtype)
    (result,) = _execute(c, op, *inputs)
    c.TF_DeleteAbstractOp(op)
    return result


def _finalize(c: Api, context: Any, *results: Any) -> Any:
    outputs = c.TF_NewOutputList()
    for result in results:
        c.TF_OutputListPushBack(outputs, result)
    return c.TF_FinalizeFunction(context, outputs)


def _parameter(c: Api, context: Any, dims: list[int] | None = None) -> Any:
    return c.TF_AddFunctionParameter(
        context, FLOAT, [-1, c.ffi.NULL] if dims is None else [len(dims), c.new("int64_t[]", dims)]
    )


@case()
def runs_eagerly(c: Api) -> None:
    context, two = _eager(c), _wrap(c, 2.0)
    assert _value(c, *_execute(c, _op(c, context, "Add"), two, two)) == 4
    assert Context(c, pointer=c.TF_ExecutionContextGetTFEContext(context)).value("Neg", 1) == -1


@case()
def eager_type_attr(c: Api) -> None:
    op = _op(c, _eager(c), "Cast")
    c.TF_AbstractOpSetAttrType(op, "DstT", INT32)
    assert _value(c, *_execute(c, op, _wrap(c, 2.5))) == 2


@case()
def eager_errors(c: Api) -> None:
    context = _eager(c)
    with c.fails(Code.NOT_FOUND):
        _op(c, context, "NoSuchOp")
    with c.fails(Code.INVALID_ARGUMENT):
        _execute(c, _op(c, context, "Add"), _wrap(c, [1, 2]), _wrap(c, [1, 2, 3]))
    with c.fails(Code.INVALID_ARGUMENT):
        _op(c, context, "Add", "a_name")


@case()
def traced_function_runs(c: Api) -> None:
    trace = _tracing(c)
    x, y = _parameter(c, trace), _parameter(c, trace, [2])
    total = _traced(c, trace, "Add", x, y)
    function = _finalize(c, trace, total, _traced(c, trace, "Cast", total, DstT=INT32))
    context = _eager(c)
    c.TF_ExecutionContextRegisterFunction(context, function)
    c.TF_DeleteAbstractFunction(function)
    results = _execute(c, _op(c, context, "traced"), _wrap(c, 0.5), _wrap(c, [1.0, 2.0]), count=2)
    assert [_value(c, result) for result in results] == [[1.5, 2.5], [1, 2]]


@case()
def tracing_checks_shapes(c: Api) -> None:
    trace = _tracing(c)
    with c.fails(Code.INVALID_ARGUMENT):
        _traced(c, trace, "Add", _parameter(c, trace, [2]), _parameter(c, trace, [3]))


@case()
def traced_type_and_name_are_set_once(c: Api) -> None:
    op = _op(c, _tracing(c), "Placeholder", "x")
    with c.fails(Code.FAILED_PRECONDITION):
        c.TF_AbstractOpSetOpType(op, "Placeholder")
    with c.fails(Code.FAILED_PRECONDITION):
        c.TF_AbstractOpSetOpName(op, "y")


@case()
def eager_and_traced_values_do_not_mix(c: Api) -> None:
    trace, context = _tracing(c), _eager(c)
    x = _parameter(c, trace)
    mistakes: list[Callable[[], Any]] = [
        lambda: c.TF_AbstractTensorGetEagerTensor(x),
        lambda: c.TF_ExecutionContextGetTFEContext(trace),
        lambda: _parameter(c, context),
        lambda: _execute(c, _op(c, trace, "Neg", "neg"), _wrap(c, 1.0)),
    ]
    for mistake in mistakes:
        with c.fails(Code.INVALID_ARGUMENT):
            mistake()


@case(stock="crashes")
def traced_value_in_an_eager_op(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        _execute(c, _op(c, _eager(c), "Neg"), _parameter(c, _tracing(c)))


@case()
def unknown_tracing_implementation(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT, "absent"):
        c.TF_SetTracingImplementation("absent")
