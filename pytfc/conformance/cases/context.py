"""Eager contexts: devices, placement and functions."""

from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    CPU0,
    CPU1,
    FLOAT,
    TASK,
    Context,
    Graph,
    buffer_bytes,
    exported,
    func,
    handle_value,
    in_thread,
    serialized,
    unary_function,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code

EXPLICIT, WARN, SILENT, SILENT_FOR_INT32 = range(4)


def _devices(c: Api, context: Context) -> list[str]:
    devices = c.TFE_ContextListDevices(context.pointer)
    return [c.TF_DeviceListName(devices, index) for index in range(c.TF_DeviceListCount(devices))]


def _with_negate(c: Api, asynchronous: bool = False) -> Context:
    context, function = Context(c, asynchronous), unary_function(c, "negate", "Neg")
    c.TFE_ContextAddFunction(context.pointer, function)
    c.TF_DeleteFunction(function)
    return context


@case()
def default_options(c: Api) -> None:
    options = c.TFE_NewContextOptions()
    context = Context(c, pointer=c.TFE_NewContext(options))
    c.TFE_DeleteContextOptions(options)
    assert (_devices(c, context), c.TFE_ContextGetDevicePlacementPolicy(context.pointer)) == ([CPU0], SILENT)
    assert c.TFE_GetContextId(context.pointer) == 0
    buffer = c.TF_NewBuffer()
    c.TFE_HostAddressSpace(context.pointer, buffer)
    assert buffer_bytes(c, buffer).decode() == TASK


@case()
def malformed_config(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextOptionsSetConfig(c.TFE_NewContextOptions(), b"\xff", 1)


@case()
def logical_cpus_are_added(c: Api) -> None:
    context = Context(c)
    c.TFE_SetLogicalCpuDevices(context.pointer, 2, TASK)
    assert sorted(_devices(c, context)) == [CPU0, CPU1]
    assert c.TFE_TensorHandleDeviceName(context.call("Neg", 1.0, device=CPU1)[0]) == CPU1


@case()
def placement_policy_is_for_one_thread(c: Api) -> None:
    options = c.TFE_NewContextOptions()
    c.TFE_ContextOptionsSetDevicePlacementPolicy(options, WARN)
    context = c.TFE_NewContext(options)
    c.TFE_ContextSetThreadLocalDevicePlacementPolicy(context, EXPLICIT)
    assert c.TFE_ContextGetDevicePlacementPolicy(context) == EXPLICIT
    assert in_thread(lambda: c.TFE_ContextGetDevicePlacementPolicy(context)).result() == WARN


@case(
    each={
        "explicit": (EXPLICIT, ()),
        "silent": (SILENT, (1, 1.0)),
        "warn": (WARN, (1, 1.0)),
        "int32": (SILENT_FOR_INT32, (1,)),
    }
)
def placement_policy_governs_copies(c: Api, example: tuple[int, tuple[Any, ...]]) -> None:
    context = Context(c, cpus=2)
    c.TFE_ContextSetThreadLocalDevicePlacementPolicy(context.pointer, example[0])
    for value in 1, 1.0:
        if type(value) in map(type, example[1]):
            assert context.value("Neg", value, device=CPU1) == -1
        else:
            with c.fails(Code.INVALID_ARGUMENT):
                context.call("Neg", value, device=CPU1)


@case()
def contexts_do_not_share_variables(c: Api) -> None:
    first, second = Context(c), Context(c)
    one, two = first.variable("v", 1.0), second.variable("v", 2.0)
    assert (
        first.value("ReadVariableOp", one, dtype=FLOAT),
        second.value("ReadVariableOp", two, dtype=FLOAT),
    ) == (1, 2)


@case(each={"synchronous": False, "asynchronous": True})
def tensor_arrays_and_stacks_end_with_the_outermost_step(c: Api, asynchronous: bool) -> None:
    context = Context(c, asynchronous)
    c.TFE_ContextStartStep(context.pointer)
    c.TFE_ContextStartStep(context.pointer)
    array, flow = context.call("TensorArrayV3", 3, dtype=FLOAT)
    (stack,) = context.call("StackV2", 3, elem_type=FLOAT)
    c.TFE_ContextEndStep(context.pointer)
    assert context.value("TensorArraySizeV3", array, flow) == 3
    assert context.value("StackPushV2", stack, 5.0) == 5
    c.TFE_ContextEndStep(context.pointer)
    for op, *inputs in ("TensorArraySizeV3", array, flow), ("StackPushV2", stack, 5.0):
        with c.fails(Code.NOT_FOUND):
            context.value(op, *inputs)
        c.TFE_ExecutorClearError(c.TFE_ContextGetExecutorForThread(context.pointer))
    assert context.value("TensorArraySizeV3", *context.call("TensorArrayV3", 2, dtype=FLOAT)) == 2


@case()
def state_survives_steps_and_cleared_caches(c: Api) -> None:
    context = _with_negate(c)
    c.TFE_ContextStartStep(context.pointer)
    variable = context.variable("v", 1.0)
    assert context.value("negate", 1.0) == -1
    c.TFE_ContextEndStep(context.pointer)
    c.TFE_ContextClearCaches(context.pointer)
    assert (context.value("negate", 2.0), context.value("ReadVariableOp", variable, dtype=FLOAT)) == (-2, 1)


@case(each={"sync": False, "async": True})
def function_is_called_by_name(c: Api, asynchronous: bool) -> None:
    context = _with_negate(c, asynchronous)
    assert (context.value("negate", 2.0), context.value("negate", [[1.0, 2.0]])) == (-2, [[-1, -2]])
    assert context.value("PartitionedCall", (3.0,), Tout=[FLOAT], f=func("negate")) == -3


@case(each={"type": (1,), "too_many": (1.0, 1.0), "too_few": ()})
def function_checks_its_arguments(c: Api, arguments: tuple[Any, ...]) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        _with_negate(c).call("negate", *arguments)


@case()
def function_is_removed_and_replaced(c: Api) -> None:
    context = _with_negate(c)
    assert (c.TFE_ContextHasFunction(context.pointer, "negate"), context.value("negate", 3.0)) == (1, -3)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Square"))
    c.TFE_ContextRemoveFunction(context.pointer, "negate")
    assert not c.TFE_ContextHasFunction(context.pointer, "negate")
    with c.fails(Code.NOT_FOUND):
        context.call("negate", 3.0)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextRemoveFunction(context.pointer, "negate")
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Square"))
    assert context.value("negate", 3.0) == 9


@case()
def function_added_twice_is_removed_twice(c: Api) -> None:
    context = _with_negate(c)
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Neg"))
    for remaining in 1, 0:
        c.TFE_ContextRemoveFunction(context.pointer, "negate")
        assert c.TFE_ContextHasFunction(context.pointer, "negate") == remaining


@case()
def function_goes_in_and_out_as_a_definition(c: Api) -> None:
    source, context = _with_negate(c), Context(c)
    definition = exported(c, "FunctionDef", c.TFE_ContextGetFunctionDef, source.pointer, "negate")
    c.TFE_ContextAddFunctionDef(context.pointer, *serialized("FunctionDef", definition))
    assert context.value("negate", 1.0) == -1
    assert c.TF_FunctionName(c.TFE_ContextGetFunction(context.pointer, "negate")) == "negate"
    c.TFE_ContextGetGraphDebugInfo(source.pointer, "negate", c.TF_NewBuffer())
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_ContextAddFunctionDef(context.pointer, b"\xff", 1)


@case()
def absent_function(c: Api) -> None:
    context = Context(c)
    with c.fails(Code.NOT_FOUND):
        c.TFE_ContextGetFunction(context.pointer, "absent")
    for query in c.TFE_ContextGetFunctionDef, c.TFE_ContextGetGraphDebugInfo:
        with c.fails(Code.NOT_FOUND):
            query(context.pointer, "absent", c.TF_NewBuffer())


@case()
def function_result_stays_on_its_device(c: Api) -> None:
    context, body = Context(c, cpus=2), Graph(c)
    x = body.placeholder()
    results = [body.op("Neg", x, device=CPU1), body.op("Square", x, device=CPU0)]
    c.TFE_ContextAddFunction(context.pointer, body.to_function("f", [x], results))
    found = [
        (handle_value(c, handle), c.TFE_TensorHandleBackingDeviceName(handle))
        for handle in context.call("f", 3.0)
    ]
    assert found == [(-3, CPU1), (9, CPU0)]


@case()
def function_sees_each_new_value_of_a_variable(c: Api) -> None:
    context, body = Context(c), Graph(c)
    handle = body.placeholder(dtype=DType.resource)
    result = body.op("Neg", body.op("ReadVariableOp", handle, dtype=FLOAT))
    c.TFE_ContextAddFunction(context.pointer, body.to_function("f", [handle], [result]))
    variable, other = context.variable("v", 0.0), context.variable("other", 100.0)
    for expected in range(5):
        assert [context.value("f", argument) for argument in (variable, variable, other)] == [
            -expected,
            -expected,
            -100,
        ]
        context.call("AssignAddVariableOp", variable, 1.0)


@case(each=["RunMetadata", "GraphCollection"])
def graphs_are_collected(c: Api, switch: str) -> None:
    context = _with_negate(c)
    getattr(c, f"TFE_ContextEnable{switch}")(context.pointer)
    context.call("negate", 1.0)
    (graphs,) = exported(c, "RunMetadata", c.TFE_ContextExportRunMetadata, context.pointer)["function_graphs"]
    assert "Neg" in [node["op"] for node in graphs["partition_graphs"][0]["node"]]
    getattr(c, f"TFE_ContextDisable{switch}")(context.pointer)
    context.call("negate", 1.0)
    assert exported(c, "RunMetadata", c.TFE_ContextExportRunMetadata, context.pointer) == {}


@case()
def many_threads_share_a_context(c: Api) -> None:
    context = _with_negate(c)
    variable = context.variable("v", 0.0)

    def work() -> None:
        for _ in range(25):
            context.call("AssignSubVariableOp", variable, context.call("negate", 1.0)[0])

    for future in [in_thread(work) for _ in range(4)]:
        future.result()
    assert context.value("ReadVariableOp", variable, dtype=FLOAT) == 100
