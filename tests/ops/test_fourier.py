"""Fourier transforms. One of n points is held to 4 units of sqrt(n), and its inverse to 4 units."""

import math

import pytest

from support.harness import check, refuse
from support.signatures import c64, c128, f32, f64
from support.values import rand

NAMES = {
    1: ("FFT", "IFFT", "RFFT", "IRFFT"),
    2: ("FFT2D", "IFFT2D", "RFFT2D", "IRFFT2D"),
    3: ("FFT3D", "IFFT3D", "RFFT3D", "IRFFT3D"),
}
PRECISIONS = (f32, c64), (f64, c128)


def check_all(batch, lengths, real=f32, complex_=c64, spare=0):
    forward, inverse, from_real, to_real = NAMES[len(lengths)]
    stored = [length + spare for length in lengths]
    grown = {"tol": 4, "floor": 1 + math.sqrt(math.prod(stored)), "zero_signs": False}
    z = rand(complex_, *batch, *stored)
    check(forward, z, **grown)
    check(inverse, z, tol=4)
    check(from_real, rand(real, *batch, *stored), lengths, Tcomplex=complex_, **grown)
    check(to_real, z[..., : lengths[-1] // 2 + 1 + spare], lengths, Treal=real, tol=4, zero_signs=False)


@pytest.mark.usefixtures("every_isa")
def test_lengths():
    for length in [*range(1, 13), 16, 30, 49, 61, 67, 128, 134, 400, 512, 1009, 4096]:
        check_all([(), (3,), (2, 9)][length % 3], [length], *PRECISIONS[length % 2])


@pytest.mark.parametrize("types", PRECISIONS)
def test_axes_and_cropping(types):
    for lengths in [8], [5], [4, 6], [7, 3], [1, 67], [67, 2], [3, 4, 5], [2, 1, 8]:
        check_all((), lengths, *types)
        check_all((2,), lengths, *types, spare=2)


@pytest.mark.parametrize("rank", NAMES)
def test_empty_and_mistakes(rank):
    forward, inverse, from_real, to_real = NAMES[rank]
    lengths = [4] * rank
    check_all((0,), lengths)
    z = rand(c64, *lengths)
    for op in forward, inverse:
        check(op, z[..., :0])
        refuse(op, z[0, ...])
    for op, x in (from_real, z.real), (to_real, z):
        for wrong in [*lengths, 4], [9] * rank, [-1] * rank, [lengths]:
            refuse(op, x, wrong)
    refuse(from_real, z.real, lengths, Tcomplex=c128)
