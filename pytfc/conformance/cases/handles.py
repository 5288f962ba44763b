"""Eager tensor handles."""

import struct
from typing import Any

import numpy as np

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    CPU0,
    CPU1,
    FLOAT,
    INT32,
    INT64,
    Context,
    Graph,
    Memory,
    handle_value,
    new_handle,
    new_tensor,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code


@case()
def describes_itself_without_a_context(c: Api) -> None:
    handle = new_handle(c, [[1, 2, 3], [4, 5, 6]])
    assert (c.TFE_TensorHandleDataType(handle), c.TFE_TensorHandleNumDims(handle)) == (INT32, 2)
    assert (c.TFE_TensorHandleDim(handle, 1), c.TFE_TensorHandleNumElements(handle)) == (3, 6)
    assert (c.TFE_TensorHandleDeviceName(handle), c.TFE_TensorHandleBackingDeviceName(handle)) == (CPU0, CPU0)
    c.TFE_TensorHandleGetStatus(handle)


@case()
def device_type_and_id(c: Api) -> None:
    context = Context(c, cpus=2)
    (handle,) = context.call("Neg", 1.0, device=CPU1)
    assert (c.TFE_TensorHandleDeviceType(handle), c.TFE_TensorHandleDeviceID(handle)) == ("CPU", 1)
    assert (c.TFE_TensorHandleDeviceName(handle), c.TFE_TensorHandleBackingDeviceName(handle)) == (CPU1, CPU1)


@case(
    each=[
        "Resolve",
        "DeviceName",
        "BackingDeviceName",
        "DeviceType",
        "CopySharingTensor",
        "DevicePointer",
        "NumDims",
        "NumElements",
        "DeviceID",
        "Dim",
    ]
)
def null_handle(c: Api, query: str) -> None:
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        getattr(c, f"TFE_TensorHandle{query}")(None, *([0] if query == "Dim" else []))
    assert failure.message == "Invalid handle"
    assert failure.result == (-1 if query in ("NumDims", "NumElements", "DeviceID", "Dim") else None)


@case(each=[1, -1], stock="aborts")
def dimension_past_the_rank(c: Api, index: int) -> None:
    with c.fails(Code.INVALID_ARGUMENT) as failure:
        c.TFE_TensorHandleDim(new_handle(c, [1]), index)
    assert failure.result == -1


@case(stock="crashes")
def null_tensor(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_NewTensorHandle(None)


@case(each={"numbers": [1.0, 2.0], "strings": [b"text"]})
def memory_is_shared_both_ways(c: Api, value: Any) -> None:
    tensor = new_tensor(c, value)
    assert c.TF_TensorData(c.TFE_TensorHandleResolve(c.TFE_NewTensorHandle(tensor))) == c.TF_TensorData(
        tensor
    )


@case()
def later_write_reaches_the_next_op(c: Api) -> None:
    context, tensor = Context(c), new_tensor(c, [1.0])
    handle = c.TFE_NewTensorHandle(tensor)
    assert context.value("Neg", handle) == [-1]
    c.ffi.cast("float *", c.TF_TensorData(tensor))[0] = 5
    assert context.value("Neg", handle) == [-5]


@case()
def op_does_not_overwrite_an_input_that_is_still_held(c: Api) -> None:
    context = Context(c)
    (handle,) = context.call("Neg", [1.0] * 64)
    context.call("Square", handle)
    assert handle_value(c, handle) == [-1] * 64


@case()
def sharing_gives_the_same_pointer(c: Api) -> None:
    memory = Memory(c, 4)
    tensor = memory.tensor([])
    handle = c.TFE_NewTensorHandle(tensor)
    c.TF_DeleteTensor(tensor)
    assert c.TFE_TensorHandleCopySharingTensor(handle) == handle
    c.TFE_DeleteTensorHandle(handle)
    assert (memory.freed, c.TFE_TensorHandleNumDims(handle)) == ([], 0)
    c.TFE_DeleteTensorHandle(handle)
    assert len(memory.freed) == 1


@case(each={"empty": "", "short": "CPU:0", "partial": "/device:CPU:0", "full": CPU0})
def copy_to_the_same_device(c: Api, name: str) -> None:
    context, handle = Context(c), new_handle(c, [1.0])
    copy = c.TFE_TensorHandleCopyToDevice(handle, context.pointer, name)
    assert copy != handle
    assert c.TFE_TensorHandleDevicePointer(copy) == c.TFE_TensorHandleDevicePointer(handle)
    assert c.TFE_TensorHandleDeviceName(copy) == CPU0


@case(each=["NoSuchDevice:0", "CPU:1", "/cpu:0"])
def copy_to_an_unknown_device(c: Api, name: str) -> None:
    with c.fails(Code.INVALID_ARGUMENT, f"{name} unknown device") as failure:
        c.TFE_TensorHandleCopyToDevice(new_handle(c, 1.0), Context(c).pointer, name)
    assert failure.result is None


@case(each={"sync": False, "async": True})
def copy_to_another_device_and_back(c: Api, asynchronous: bool) -> None:
    context = Context(c, asynchronous, cpus=2)
    there = c.TFE_TensorHandleCopyToDevice(context.call("Neg", [1.0, 2.0])[0], context.pointer, "CPU:1")
    back = c.TFE_TensorHandleCopyToDevice(there, context.pointer, "CPU:0")
    assert [c.TFE_TensorHandleBackingDeviceName(handle) for handle in (there, back)] == [CPU1, CPU0]
    assert handle_value(c, there) == handle_value(c, back) == [-1, -2]


@case()
def outlives_its_context(c: Api) -> None:
    context = Context(c)
    op = context.op("Neg", [1.0])
    (handle,) = context.execute(op)
    c.TFE_DeleteOp(op)
    c.TFE_DeleteContext(context.pointer)
    assert handle_value(c, handle) == [-1]


@case(stock="reads freed memory")
def keeps_its_device_name_after_the_context(c: Api) -> None:
    context = Context(c, cpus=2)
    (handle,) = context.call("Neg", [1.0], device=CPU1)
    c.TFE_DeleteContext(context.pointer)
    assert c.TFE_TensorHandleDeviceName(handle) == CPU1


@case()
def over_the_callers_memory(c: Api) -> None:
    context, memory = Context(c), Memory(c, 8)
    memory.floats[1] = 3
    handle = c.TFE_NewTensorHandleFromDeviceMemory(
        context.pointer, CPU0, FLOAT, [2], 1, memory.data, 8, memory.deallocator, None
    )
    assert (c.TFE_TensorHandleDevicePointer(handle), c.TFE_TensorHandleDeviceMemorySize(handle)) == (
        memory.data,
        8,
    )
    assert (context.value("Neg", handle), memory.freed) == ([0, -3], [])
    c.TFE_DeleteTensorHandle(handle)
    assert memory.freed == [(memory.data, 8)]


@case()
def callers_memory_on_an_unknown_device(c: Api) -> None:
    memory = Memory(c, 4)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TFE_NewTensorHandleFromDeviceMemory(
            Context(c).pointer, "NoSuchDevice:0", FLOAT, None, 0, memory.data, 4, memory.deallocator, None
        )
    assert memory.freed == [(memory.data, 4)]


@case()
def from_a_scalar(c: Api) -> None:
    value = c.new("int64_t *", 2**40)
    handle = c.TFE_NewTensorHandleFromScalar(INT64, value, 8)
    value[0] = 0
    assert handle_value(c, handle) == 2**40


@case()
def from_a_host_tensor(c: Api) -> None:
    context = Context(c)
    tensor = c.TFE_AllocateHostTensor(context.pointer, INT32, [1, 2], 2)
    c.ffi.memmove(c.TF_TensorData(tensor), struct.pack("<2i", 4, 5), 8)
    assert context.value("Neg", c.TFE_NewTensorHandleFromTensor(context.pointer, tensor)) == [[-4, -5]]


@case()
def debug_info(c: Api) -> None:
    info = c.TFE_TensorHandleTensorDebugInfo(new_handle(c, np.zeros((3, 2))))
    assert [
        c.TFE_TensorDebugInfoOnDeviceDim(info, index)
        for index in range(c.TFE_TensorDebugInfoOnDeviceNumDims(info))
    ] == [3, 2]


@case()
def packed_variables_reach_a_function_by_device(c: Api) -> None:
    context, body = Context(c, cpus=2), Graph(c)
    variables = [context.variable("v", 1.0, CPU0), context.variable("v", 20.0, CPU1)]
    packed = c.TFE_CreatePackedTensorHandle(context.pointer, variables, [2])
    assert c.TFE_TensorHandleDataType(packed) == DType.resource
    assert "COMPOSITE" in c.TFE_TensorHandleDeviceName(packed)
    handle = body.placeholder("handle", DType.resource)
    reads = [body.op("ReadVariableOp", handle, dtype=FLOAT, device=device) for device in (CPU0, CPU1)]
    c.TFE_ContextAddFunction(context.pointer, body.to_function("total", [handle], [body.op("Sub", *reads)]))
    assert context.value("total", packed) == -19
