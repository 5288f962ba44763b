"""String cells, byte for byte, and tensors of them."""

import struct
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    STRING,
    Context,
    Graph,
    Memory,
    Session,
    cell_text,
    cells,
    handle_value,
    new_tensor,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.dtypes import DType

SMALL, LARGE, OFFSET, VIEW = range(4)
LONG = b"a string that does not fit in its cell"


def _cell(c: Api, text: bytes) -> Any:
    cell = c.new("TF_TString *")
    c.TF_StringInit(cell)
    c.TF_StringCopy(cell, text, len(text))
    return cell


def _raw(c: Api, cell: Any) -> bytes:
    return bytes(c.ffi.buffer(cell, 24))


@case()
def init_gives_all_zeros(c: Api) -> None:
    cell = c.new("TF_TString *")
    c.ffi.memmove(cell, b"\xff" * 24, 24)
    c.TF_StringInit(cell)
    assert _raw(c, cell) == bytes(24)
    assert (c.TF_StringGetType(cell), c.TF_StringGetSize(cell)) == (SMALL, 0)


@case(each={"empty": b"", "embedded_nul": b"a\0b", "full": b"x" * 22})
def small_layout(c: Api, text: bytes) -> None:
    cell = _cell(c, text)
    assert _raw(c, cell)[: len(text) + 2] == bytes([len(text) * 4]) + text + b"\0"
    assert (c.TF_StringGetType(cell), c.TF_StringGetCapacity(cell), cell_text(c, cell)) == (SMALL, 22, text)


@case(each={"23": (23, 31), "31": (31, 31), "32": (32, 47), "1000": (1000, 1007)})
def large_layout(c: Api, sizes: tuple[int, int]) -> None:
    size, capacity = sizes
    cell = _cell(c, b"x" * size)
    assert struct.unpack("<2Q", _raw(c, cell)[:16]) == (size * 4 + LARGE, capacity)
    assert (c.TF_StringGetType(cell), c.TF_StringGetCapacity(cell)) == (LARGE, capacity)
    assert c.ffi.string(cell.u.large.ptr) == b"x" * size
    c.free(cell.u.large.ptr)  # As clients' inline code does.


@case()
def copy_moves_between_kinds(c: Api) -> None:
    cell = _cell(c, b"short")
    for text, kind in (LONG, LARGE), (LONG * 9, LARGE), (LONG, LARGE), (b"tiny", SMALL):
        c.TF_StringCopy(cell, text, len(text))
        assert (c.TF_StringGetType(cell), cell_text(c, cell)) == (kind, text)


@case()
def view_layout(c: Api) -> None:
    cell, text = _cell(c, LONG), c.new("char[]", b"viewed")
    c.TF_StringAssignView(cell, text, 4)
    assert struct.unpack("<3Q", _raw(c, cell)) == (4 * 4 + VIEW, int(c.ffi.cast("uintptr_t", text)), 0)
    assert (c.TF_StringGetType(cell), c.TF_StringGetCapacity(cell), cell_text(c, cell)) == (VIEW, 0, b"view")


@case()
def view_releases_its_owner(c: Api) -> None:
    released: list[Any] = []

    def unref(owner: Any) -> bool:
        released.append(owner)
        return True

    owner, cell = (
        c.new("TStringOwnerCApi *", {"unref": c.callback("tstring_owner_unref_t", unref)}),
        _cell(c, b""),
    )
    c.TF_StringAssignView(cell, b"text", 4)
    cell.u.view.owner_ref = owner
    c.TF_StringDealloc(cell)
    c.TF_StringDealloc(cell)
    assert released == [owner]


@case()
def offset_layout(c: Api) -> None:
    block = c.new("char[]", struct.pack("<3I", 5 * 4 + OFFSET, 24, 0).ljust(24, b"\0") + b"after")
    cell = c.ffi.cast("TF_TString *", block)
    assert (c.TF_StringGetType(cell), cell_text(c, cell)) == (OFFSET, b"after")


@case()
def dealloc_resets_a_large_cell(c: Api) -> None:
    cell = _cell(c, LONG)
    c.TF_StringDealloc(cell)
    assert _raw(c, cell) == bytes(24)
    c.TF_StringDealloc(cell)


@case()
def new_tensor_never_copies_and_never_frees_text(c: Api) -> None:
    memory = Memory(c, 24, offset=8)
    cell = c.ffi.cast("TF_TString *", memory.data)
    c.TF_StringCopy(cell, LONG, len(LONG))
    tensor = memory.tensor([1], STRING)
    assert (c.TF_TensorData(tensor), memory.freed) == (memory.data, [])
    c.TF_DeleteTensor(tensor)
    assert (len(memory.freed), cell_text(c, cell)) == (1, LONG)
    c.TF_StringDealloc(cell)


@case(stock="accepts it")
def too_little_memory_for_the_cells_is_refused(c: Api) -> None:
    assert Memory(c, 24).tensor([2], STRING) is None
    assert c.TF_AllocateTensor(STRING, [2], 1, 24) is None


@case(stock="leaves them unset")
def allocated_cells_are_empty(c: Api) -> None:
    for _ in range(8):
        dirty = c.TF_AllocateTensor(DType.uint8, [240], 1, 240)
        c.ffi.memmove(c.TF_TensorData(dirty), b"\x04" * 240, 240)
        c.TF_DeleteTensor(dirty)
        assert bytes(c.ffi.buffer(c.TF_TensorData(c.TF_AllocateTensor(STRING, [10], 1, 240)), 240)) == bytes(
            240
        )


@case()
def text_outlives_the_tensor_in_a_handle(c: Api) -> None:
    tensor = new_tensor(c, [LONG, b"short"])
    handle = c.TFE_NewTensorHandle(tensor)
    c.TF_DeleteTensor(tensor)
    assert handle_value(c, handle) == [LONG, b"short"]


@case()
def client_may_free_the_cells_of_an_eager_result(c: Api) -> None:
    (handle,) = Context(c).call("ConcatV2", ([LONG], [LONG * 2]), 0)
    tensor = c.TFE_TensorHandleResolve(handle)
    assert tensor_value(c, tensor) == [LONG, LONG * 2]
    for index in range(2):
        c.TF_StringDealloc(cells(c, tensor) + index)
    c.TF_DeleteTensor(tensor)


@case(stock="hands out the constant's own cells")
def freeing_the_cells_of_a_fetch_spares_the_constant(c: Api) -> None:
    graph = Graph(c)
    constant, session = graph.const([LONG]), Session(graph)
    for _ in range(3):
        (tensor,) = session.run_tensors([constant])
        assert tensor_value(c, tensor) == [LONG]
        c.TF_StringDealloc(cells(c, tensor))


@case()
def every_kind_of_cell_can_be_fed(c: Api) -> None:
    memory = Memory(c, 4 * 24 + 6)
    cell = c.ffi.cast("TF_TString *", memory.data)
    c.TF_StringCopy(cell, b"a\0b", 3)
    c.TF_StringCopy(cell + 1, LONG, len(LONG))
    c.TF_StringAssignView(cell + 2, b"viewed", 4)
    c.ffi.memmove(cell + 3, struct.pack("<3I", 6 * 4 + OFFSET, 24, 0).ljust(24, b"\0") + b"offset", 30)
    graph = Graph(c)
    x = graph.placeholder(dtype=STRING)
    both = graph.op("ConcatV2", [x, x], graph.const(0))
    assert graph.run(both, {x: memory.tensor([4], STRING)}) == [b"a\0b", LONG, b"view", b"offset"] * 2
    c.TF_StringDealloc(cell + 1)
