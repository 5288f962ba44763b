"""Matrix products and Einsum. A sum of n products of numbers below 1 is held to 2 units of sqrt(n)."""

import itertools
import math

import pytest

from support.harness import Op, check, dtypes, on_ours, on_stock, refuse
from support.signatures import bf16, c64, f32, f64, i8, i32, i64, u8
from support.values import is_inexact, rand
from support.windows import pick

FLIPS = list(itertools.product([False, True], repeat=2))


def small(dtype, *shape):
    return rand(dtype, *shape, low=-1, high=1) if is_inexact(dtype) else rand(dtype, *shape)


def check_product(op, dtype, rows, depth, columns, flips, batches=((), ()), **attrs):
    a = small(dtype, *batches[0], *((depth, rows) if flips[0] else (rows, depth)))
    b = small(dtype, *batches[1], *((columns, depth) if flips[1] else (depth, columns)))
    attrs |= zip(("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y"), flips, strict=True)
    check(op, a, b, **attrs, tol=2, floor=1 + math.sqrt(depth), zero_signs=False)


@pytest.mark.usefixtures("every_isa")
def test_float_sizes():
    for _ in range(120):
        rows = pick(1, 1, 2, 4, 5, 7, 12, 13, 25, 33, 100)
        columns = pick(1, 2, 3, 4, 7, 15, 16, 17, 31, 48, 64, 65, 80, 81, 130)
        check_product("MatMul", f32, rows, pick(1, 3, 16, 37, 64, 300), columns, pick(*FLIPS))
    for sizes in (1, 1500, 700), (8, 2100, 130), (210, 1100, 150), (700, 70, 1100), (3000, 200, 3):
        for flips in FLIPS:
            check_product("MatMul", f32, *sizes, flips)


@pytest.mark.usefixtures("every_isa")
def test_other_sizes():
    for dtype in f64, c64, i32, i64:
        for flips in FLIPS:
            check_product("MatMul", dtype, pick(1, 7, 110), pick(5, 70, 300), pick(1, 9, 75), flips)


@pytest.mark.parametrize("op", ["MatMul", "BatchMatMul", "BatchMatMulV2"])
def test_types_and_empty(op):
    batch = () if op == "MatMul" else (2, 3)
    for dtype in dtypes(op):
        for flips in FLIPS:
            check_product(op, dtype, 3, 4, 5, flips, (batch, batch))
    for sizes in (0, 2, 3), (2, 0, 3), (2, 3, 0):
        check_product(op, f32, *sizes, FLIPS[0], (batch, batch))
    refuse(op, small(f32, *batch, 2, 3), small(f32, *batch, 4, 2))
    refuse(op, small(f32, 3), small(f32, 3, 2))


def test_batches():
    for batches in ((4,), ()), ((), (3,)), ((2, 1, 3), (4, 1)), ((9,), (9,)), ((0,), (1,)), ((2, 3), (2, 1)):
        for dtype in f32, f32, f64:
            check_product("BatchMatMulV2", dtype, pick(1, 5, 40), 33, pick(1, 6, 70), pick(*FLIPS), batches)
    refuse("BatchMatMulV2", small(f32, 2, 2, 3), small(f32, 3, 3, 2))
    refuse("BatchMatMul", small(f32, 2, 2, 3), small(f32, 1, 3, 2))
    refuse("MatMul", small(f32, 1, 2, 3), small(f32, 1, 3, 2))


def test_mixed_types():
    for dtype in dtypes("BatchMatMulV3", "Tout"):
        check_product("BatchMatMulV3", dtype, 3, 4, 5, pick(*FLIPS), ((2,), (1,)), Tout=dtype)
    for a, b in itertools.product([i8, u8, bf16], repeat=2):
        result = bf16 if bf16 in (a, b) else i32
        check("BatchMatMulV3", small(a, 2, 3, 4), small(b, 4, 5), Tout=result, floor=10)
    refuse("BatchMatMulV3", small(f32, 3, 4), small(f64, 4, 5), Tout=f32)


EQUATIONS = """
    ij,jk->ik ij,kj->ki ji,jk->ik i,i-> i,j->ij ,-> ,i->i ij,ij->ij ij,ij-> ij->ji ij->i ij-> ii->i ii->
    i->ii iij->ji ijk,jil->lk bij,bjk->bik bij,bjk->kib abc,cde->abde abcd,cde->abe aecd,abcd->acbe
    acbe,aecd->abcd iij,jkk->ik ij,k->i ij,jk->ikk ...ij,...jk->...ik i...,i...->... ...i,ij->j...
    a...b->b...a ab,Ab->aA
"""


def operands(equation, dtype, sizes):
    terms = equation.partition("->")[0].replace("...", "yz").split(",")
    return [small(dtype, *(sizes[ord(letter) % len(sizes)] for letter in term)) for term in terms]


def test_einsum():
    bounds = {"tol": 2, "zero_signs": False}
    for equation in EQUATIONS.split():
        for dtype, sizes in (f32, (2, 3, 4, 5, 1)), (f32, (9, 17, 6)), (i64, (3, 2, 4)), (f32, (2, 0, 3)):
            check("Einsum", operands(equation, dtype, sizes), equation=equation, floor=max(sizes), **bounds)
    for dtype in dtypes("Einsum"):
        for equation in "bij,bkj->bik", "iij->i":
            check("Einsum", operands(equation, dtype, (2, 3, 4)), equation=equation, floor=3, **bounds)
    pair = [small(f32, 5, 1, 2, 3), small(f32, 4, 3, 2)]
    check("Einsum", pair, equation="...ij,...jk->...ik", floor=3, **bounds)


def test_einsum_mistakes():
    a, b = small(f32, 2, 3), small(f32, 3, 4)
    for equation in "ij,jk", "ij->i", "ij,ik->jk", "i,jk->ik", "ii,jk->j", "...j,jk->k", "i..j,jk->k":
        refuse("Einsum", [a, b], equation=equation)
    refuse("Einsum", [a, b, b], equation="ij,jk,jl->il")
    refuse("Einsum", [a, b], equation="...i,...j->...ij")


@pytest.mark.parametrize(
    ("equation", "count", "words"),
    [
        ("ij,jk", 2, "exactly one '->'"),
        ("ij,jk->ik->i", 2, "exactly one '->'"),
        ("ij->i", 2, "Expected 1 inputs but got: 2"),
        ("ij,ij,ij->i", 3, "Expecting 1 or 2 input"),
        ("ij,jk->ik", 2, "dimension 3 at axis 0 of the input shaped [2,3]"),
    ],
)
def test_einsum_messages_that_bindings_match(equation, count, words):
    for library in (on_stock, on_ours):
        assert words in str(library(Op("Einsum", [small(f32, 2, 3)] * count, equation=equation)))


def test_product_with_a_hint_of_zeros():
    for left, right, flips in [(f32, f32, False), (bf16, f32, True), (bf16, bf16, False)]:
        a, b = small(left, 5, 5), small(right, 5, 7)
        check("SparseMatMul", a, b, transpose_a=flips, b_is_sparse=True, tol=2, floor=3)
    refuse("SparseMatMul", b, a)
