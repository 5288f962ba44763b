"""Placing and counting memory."""

import ctypes
import gc

import numpy as np

from support.libraries import ON_WINDOWS


def aligned(values, dtype=None):
    values = np.asarray(values, dtype)
    memory = np.empty(values.nbytes + 64, np.uint8)
    result = np.ndarray(values.shape, values.dtype, memory, -memory.ctypes.data % 64)
    result[...] = values
    return result


def _in_windows_heap():
    class Block(ctypes.Structure):
        _fields_ = (
            ("data", ctypes.c_void_p),
            ("size", ctypes.c_uint32),
            ("overhead_and_region", ctypes.c_uint16),
            ("flags", ctypes.c_uint16),
            ("details", ctypes.c_void_p * 3),
        )

    busy, total, block, system = 4, 0, Block(), ctypes.windll.kernel32
    system.GetProcessHeap.restype = ctypes.c_void_p
    heap = ctypes.c_void_p(system.GetProcessHeap())
    system.HeapLock(heap)
    while system.HeapWalk(heap, ctypes.byref(block)):
        total += block.size if block.flags & busy else 0
    system.HeapUnlock(heap)
    return total


def _in_glibc_heaps():
    class Counts(ctypes.Structure):
        _fields_ = (("numbers", ctypes.c_size_t * 10),)

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Counts
    numbers = mallinfo2().numbers
    return numbers[4] + numbers[7]  # In mappings of their own, and in the heaps.


def allocated_bytes():
    gc.collect()
    return _in_windows_heap() if ON_WINDOWS else _in_glibc_heaps()
