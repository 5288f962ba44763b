"""Placing and counting memory."""

import ctypes
import gc

import numpy as np


def aligned(values, dtype=None):
    values = np.asarray(values, dtype)
    memory = np.empty(values.nbytes + 64, np.uint8)
    result = np.ndarray(values.shape, values.dtype, memory, -memory.ctypes.data % 64)
    result[...] = values
    return result


def allocated_bytes():
    class Counts(ctypes.Structure):
        _fields_ = (("numbers", ctypes.c_size_t * 10),)

    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Counts
    numbers = mallinfo2().numbers
    return numbers[4] + numbers[7]  # In mappings of their own, and in the heaps.
