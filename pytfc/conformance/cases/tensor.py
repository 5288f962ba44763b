"""Tensors of numbers: who owns the memory, and what a shape may be."""

import struct
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    INT64,
    STRING,
    Graph,
    Memory,
    handle_value,
    new_buffer,
    new_tensor,
    tensor_shape,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType
from pytfc.errors import Code


@case()
def aligned_memory_is_shared(c: Api) -> None:
    memory = Memory(c, 24)
    tensor = memory.tensor([2, 3])
    assert c.TF_TensorDefaultAlignment() == 64
    assert c.TF_TensorData(tensor) == memory.data
    assert (c.TF_TensorType(tensor), tensor_shape(c, tensor)) == (FLOAT, [2, 3])
    assert (c.TF_TensorElementCount(tensor), c.TF_TensorByteSize(tensor)) == (6, 24)
    assert memory.freed == []
    c.TF_DeleteTensor(tensor)
    assert memory.freed == [(memory.data, 24)]


@case()
def deallocator_gets_its_argument(c: Api) -> None:
    memory, seen = Memory(c, 4), []
    deallocator = c.callback(
        "void(void *, size_t, void *)", lambda data, size, argument: seen.append(argument)
    )
    c.TF_DeleteTensor(c.TF_NewTensor(FLOAT, None, 0, memory.data, 4, deallocator, memory.floats + 1))
    assert seen == [memory.floats + 1]


@case()
def handle_keeps_shared_memory(c: Api) -> None:
    memory = Memory(c, 8)
    tensor = memory.tensor([2])
    handle = c.TFE_NewTensorHandle(tensor)
    c.TF_DeleteTensor(tensor)
    assert memory.freed == []
    c.TFE_DeleteTensorHandle(handle)
    assert memory.freed == [(memory.data, 8)]


@case(each=[1, 4, 32])
def unaligned_memory_is_copied(c: Api, offset: int) -> None:
    memory = Memory(c, 8, offset)
    c.ffi.memmove(memory.data, struct.pack("<2f", 1, 2), 8)
    tensor = memory.tensor([2])
    assert memory.freed == [(memory.data, 8)]
    assert c.TF_TensorData(tensor) != memory.data
    assert c.TF_TensorIsAligned(tensor)
    assert tensor_value(c, tensor) == [1, 2]
    c.TF_DeleteTensor(tensor)
    assert len(memory.freed) == 1


@case(each={"aligned": 0, "unaligned": 4})
def short_memory_is_refused(c: Api, offset: int) -> None:
    memory = Memory(c, 20, offset)
    assert memory.tensor([2, 3]) is None
    assert len(memory.freed) == 1


@case()
def short_allocation_is_refused(c: Api) -> None:
    assert c.TF_AllocateTensor(FLOAT, [2, 3], 2, 23) is None


@case()
def long_memory_keeps_its_length(c: Api) -> None:
    tensor = Memory(c, 100).tensor([2])
    assert (c.TF_TensorByteSize(tensor), c.TF_TensorElementCount(tensor)) == (100, 2)
    assert c.TF_TensorByteSize(c.TFE_TensorHandleResolve(c.TFE_NewTensorHandle(tensor))) == 100


@case()
def empty_tensor_may_have_null_data(c: Api) -> None:
    memory = Memory(c, 0)
    tensor = c.TF_NewTensor(FLOAT, [3, 0], 2, None, 0, memory.deallocator, None)
    assert (tensor_shape(c, tensor), c.TF_TensorElementCount(tensor)) == ([3, 0], 0)
    c.TF_DeleteTensor(tensor)
    assert len(memory.freed) == 1


@case()
def empty_allocation_has_data(c: Api) -> None:
    assert c.TF_TensorData(c.TF_AllocateTensor(FLOAT, [0], 1, 0)) is not None


@case()
def scalar_has_one_element(c: Api) -> None:
    tensor = c.TF_AllocateTensor(INT64, None, 0, 8)
    assert (c.TF_NumDims(tensor), c.TF_TensorElementCount(tensor)) == (0, 1)
    assert int(c.ffi.cast("uintptr_t", c.TF_TensorData(tensor))) % 64 == 0


@case()
def rank_of_sixteen(c: Api) -> None:
    dims = [1, 2] * 8
    assert tensor_shape(c, c.TF_AllocateTensor(DType.uint8, dims, 16, 256)) == dims


@case(stock="allows 254 dimensions")
def rank_above_sixteen_is_refused(c: Api) -> None:
    assert c.TF_AllocateTensor(DType.uint8, [1] * 17, 17, 1) is None


@case(each={"negative": [2, -1], "overflowing": [2**40, 2**40]}, stock="aborts")
def impossible_shape_is_refused(c: Api, dims: list[int]) -> None:
    memory = Memory(c, 8)
    assert memory.tensor(dims) is None
    assert len(memory.freed) == 1
    assert c.TF_AllocateTensor(FLOAT, dims, 2, 8) is None


@case(each={"aligned": 0, "unaligned": 4}, stock="crashes")
def null_deallocator_frees_nothing(c: Api, offset: int) -> None:
    memory = Memory(c, 4, offset)
    memory.floats[0] = 7
    tensor = c.TF_NewTensor(FLOAT, None, 0, memory.data, 4, None, None)
    assert tensor_value(c, tensor) == 7
    c.TF_DeleteTensor(tensor)


@case()
def owned_memory_can_move(c: Api) -> None:
    for tensor in new_tensor(c, [1.0]), Memory(c, 4, offset=4).tensor([1]):
        assert c.TF_TensorMaybeMove(tensor) == tensor


@case()
def borrowed_memory_cannot_move(c: Api) -> None:
    assert c.TF_TensorMaybeMove(Memory(c, 4).tensor([1])) is None


@case()
def shared_memory_cannot_move(c: Api) -> None:
    tensor = new_tensor(c, [1.0])
    handle = c.TFE_NewTensorHandle(tensor)
    assert c.TF_TensorMaybeMove(tensor) is None
    c.TFE_DeleteTensorHandle(handle)
    assert c.TF_TensorMaybeMove(tensor) == tensor


@case()
def bitcast_shares_and_outlives_its_source(c: Api) -> None:
    source, target = new_tensor(c, [1.0, -2.0]), new_tensor(c, np.int8(0))
    c.TF_TensorBitcastFrom(source, DType.uint32, target, [2, 1], 2)
    assert c.TF_TensorData(target) == c.TF_TensorData(source)
    c.TF_DeleteTensor(source)
    assert tensor_value(c, target) == [[0x3F800000], [0xC0000000]]


@case()
def bitcast_frees_the_targets_old_memory(c: Api) -> None:
    memory = Memory(c, 4)
    c.TF_TensorBitcastFrom(new_tensor(c, 1.0), INT32, memory.tensor([]), None, 0)
    assert len(memory.freed) == 1


@case(each={"size": (FLOAT, [3]), "string": (STRING, [1])})
def bad_bitcast_leaves_the_target(c: Api, form: tuple[DType, list[int]]) -> None:
    target = new_tensor(c, [5])
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_TensorBitcastFrom(new_tensor(c, [1.0] * 6), form[0], target, form[1], 1)
    assert tensor_value(c, target) == [5]


@case()
def bitcast_onto_itself_reshapes(c: Api) -> None:
    tensor = new_tensor(c, [1, 2, 3, 4])
    c.TF_TensorBitcastFrom(tensor, INT32, tensor, [2, 2], 2)
    assert tensor_value(c, tensor) == [[1, 2], [3, 4]]


@case()
def set_shape_leaves_other_holders(c: Api) -> None:
    tensor = new_tensor(c, [1, 2, 3, 4])
    handle = c.TFE_NewTensorHandle(tensor)
    c.TF_SetShape(tensor, [2, 2], 2)
    assert tensor_value(c, tensor) == [[1, 2], [3, 4]]
    assert handle_value(c, handle) == [1, 2, 3, 4]


@case()
def data_type_sizes(c: Api) -> None:
    sizes = {dtype: c.TF_DataTypeSize(dtype) for dtype in DType}
    for dtype in STRING, DType.resource, DType.variant:
        assert sizes.pop(dtype) == 0
    assert sizes.pop(DType.bfloat16) == 2
    assert sizes == {dtype: dtype.dtype.itemsize if dtype <= DType.uint64 else 1 for dtype in sizes}


@case(
    each=[
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
)
def passes_through_a_session(c: Api, dtype: str) -> None:
    graph, array = Graph(c), np.arange(6).reshape(2, 3).astype(dtype)
    assert graph.run(graph.op("Identity", graph.const(array))) == array.tolist()


_PROTOS: dict[str, tuple[Message, Any]] = {
    "content": ({"dtype": INT32, "tensor_content": struct.pack("<3i", 1, 2, 3)}, [1, 2, 3]),
    "last_value_repeats": ({"dtype": FLOAT, "float_val": [1, 2]}, [1, 2, 2]),
    "no_values": ({"dtype": INT32}, [0, 0, 0]),
    "strings": ({"dtype": STRING, "string_val": [b"a", b"", b"c" * 40]}, [b"a", b"", b"c" * 40]),
}


@case(each=_PROTOS)
def from_proto(c: Api, example: tuple[Message, Any]) -> None:
    tensor = new_tensor(c, 0.0)
    c.TF_TensorFromProto(
        new_buffer(c, "Tensor", {**example[0], "tensor_shape": _proto.shape_message([3])}), tensor
    )
    assert tensor_value(c, tensor) == example[1]


@case()
def from_malformed_proto(c: Api) -> None:
    tensor = new_tensor(c, 4.0)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_TensorFromProto(c.TF_NewBufferFromString(b"\xff\xff", 2), tensor)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_TensorFromProto(new_buffer(c, "Tensor", {"dtype": FLOAT, "tensor_content": b"abc"}), tensor)
    assert tensor_value(c, tensor) == 4
