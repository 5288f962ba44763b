"""Solvers and decompositions of well-conditioned matrices: within 4 units for each row."""

import itertools

import numpy as np
import pytest

from support import libraries
from support.harness import UNIT, Op, check, check_against, dtypes, on_ours, on_stock, refuse
from support.signatures import c128, f32, f64
from support.values import rand

pytestmark = libraries.needs_module("linalg")

BATCHES = [(), (3,), (2, 2), (0,)]
SIDES = [1, 3, 10, 0, 70, 141]  # LAPACK works in blocks only from about 128.
OBLONGS = [(1, 1), (4, 4), (7, 3), (3, 7), (70, 40), (1, 5), (150, 141)]


def adjoint(x):
    return np.conj(x.swapaxes(-1, -2))


def bounds(side):
    return {"tol": 4 * max(side, 2), "zero_signs": False}


def conditioned(dtype, batch, rows, columns):
    """Singular values near 1, in rows that need exchanging."""
    noise = rand(dtype, *batch, rows, columns) / (5 * np.sqrt(max(rows, columns, 1)))
    return (noise + np.eye(rows, columns)[::-1]).astype(dtype)


def cases(op, sizes=SIDES):
    return [(dtype, *case) for dtype in dtypes(op) for case in zip(itertools.cycle(BATCHES), sizes)]


def test_cholesky():
    for dtype, batch, side in cases("Cholesky"):
        root = conditioned(dtype, batch, side, side)
        check("Cholesky", np.tril(root @ adjoint(root)) + np.triu(root, 1), **bounds(side))
    expected = np.array(
        [[[np.nan, 0], [np.nan, np.nan]], [[2, 0], [1, 2]]], f32
    )  # Stock leaves out the zero.
    check_against([expected], Op("Cholesky", np.array([[[1, 0], [2, 1]], [[4, 0], [2, 5]]], f32)))


@pytest.mark.parametrize("flag", [False, True])
def test_inverse_and_solve(flag):
    for dtype, batch, side in cases("MatrixInverse"):
        a = conditioned(dtype, batch, side, side)
        check("MatrixInverse", a, adjoint=flag, **bounds(side))
        if dtype in dtypes("MatrixSolve"):
            check("MatrixSolve", a, rand(dtype, *batch, side, 2), adjoint=flag, **bounds(side))
    singular = np.array([[1, 2], [2, 4]], f32)
    check("MatrixSolve", singular, singular[:, :0])
    refuse("MatrixInverse", singular)
    refuse("MatrixSolve", singular, singular)


def test_triangular_solve():
    op = "MatrixTriangularSolve"
    for dtype, batch, side in cases(op):
        a = conditioned(dtype, batch, side, side)[..., ::-1, :]
        for lower, flag in itertools.product([False, True], repeat=2):
            check(op, a, rand(dtype, *batch, side, 4), lower=lower, adjoint=flag, **bounds(side))
    check(op, conditioned(f32, (2, 1), 3, 3)[..., ::-1, :], rand(f32, 4, 3, 2), **bounds(3))
    check(op, conditioned(f32, (), 3, 3)[::-1], rand(f32, 4, 3, 2), **bounds(3))
    refuse(op, rand(f32, 2, 3, 3), rand(f32, 3, 3, 1))


def test_least_squares():
    for dtype, batch, (rows, columns) in cases("MatrixSolveLs", [*OBLONGS, (2, 0)]):
        a, b = conditioned(dtype, batch, rows, columns), rand(dtype, *batch, rows, 2)
        for fast, ridge in (True, 0), (True, 0.5), (False, 0):
            check("MatrixSolveLs", a, b, ridge, fast=fast, **bounds(rows))
    check_against([np.zeros((2, 3), f32)], Op("MatrixSolveLs", rand(f32, 0, 2), rand(f32, 0, 3), 0))
    deficient = np.array([[1, 2, 3], [2, 4, 6], [1, 0, 1], [0, 0, 0]], f32)
    check("MatrixSolveLs", deficient, rand(f32, 4, 2), 0, fast=False, **bounds(4))
    refuse("MatrixSolveLs", deficient * 0, rand(f32, 4, 2), 0)
    refuse("MatrixSolveLs", deficient, rand(f32, 4, 2), -1)
    refuse("MatrixSolveLs", deficient, rand(f32, 3, 2), 0)


@pytest.mark.parametrize("op", ["MatrixDeterminant", "LogMatrixDeterminant"])
def test_determinants(op):
    for dtype, batch, side in [*cases(op), (f32, (2,), 0)]:
        check(op, conditioned(dtype, batch, side, side), **bounds(side))
    check(op, np.array([[1, 2], [2, 4]], f32), zero_signs=False)
    check(op, np.diag([1e200, -1e200, 1e-200, 1e-200]), tol=100)


@pytest.mark.parametrize("full", [False, True])
def test_qr(full):
    for dtype, batch, (rows, columns) in cases("Qr", OBLONGS):
        a = rand(dtype, *batch, rows, columns, low=0.5, high=1)
        a += np.eye(rows, columns, dtype=dtype) * 4  # Keeps the signs of the reflections out of doubt.

        check("Qr", a, full_matrices=full, **bounds(rows))


def check_values_alone(op, side):
    """For the vectors, stock declares shape [0] and then gives an uninitialised scalar."""
    values, *vectors = on_stock(op)
    check_against([values] + [np.zeros(0, values.dtype)] * len(vectors), op, **bounds(side))


def assert_near(actual, expected, dtype, side):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), 0, 8 * side * UNIT[dtype])


@pytest.mark.parametrize("full", [False, True])
def test_svd(full):
    """Vectors are defined only up to a factor of size one, so they are held to their definition."""
    for dtype, batch, (rows, columns) in cases("Svd", OBLONGS):
        a, side = conditioned(dtype, batch, rows, columns), min(rows, columns)
        check_values_alone(Op("Svd", a, compute_uv=False), rows)
        op = Op("Svd", a, full_matrices=full)
        (s, u, v), expected = on_ours(op), on_stock(op)
        assert [s.shape, u.shape, v.shape] == [array.shape for array in expected]
        assert_near(s, expected[0], dtype, rows)
        assert_near(u[..., :side] * s[..., None, :] @ adjoint(v[..., :side]), a, dtype, rows)
        for vectors in u, v:
            assert_near(adjoint(vectors) @ vectors, np.eye(vectors.shape[-1]), dtype, rows)
    for shape in (0, 3), (2, 3, 0):
        check("Svd", rand(f32, *shape), full_matrices=full)
    check("Svd", np.array([[1, np.nan], [2, 3]], f32), full_matrices=full)


def test_eigenvalues():
    for dtype, batch, side in cases("SelfAdjointEigV2"):
        half = conditioned(dtype, batch, side, side)
        a = half + adjoint(half)
        check_values_alone(Op("SelfAdjointEigV2", np.tril(a), compute_v=False), side)
        op = Op("SelfAdjointEigV2", np.tril(a))
        values, vectors = on_ours(op)
        assert_near(values, on_stock(op)[0], dtype, side)
        assert_near(vectors * values[..., None, :] @ adjoint(vectors), a, dtype, side)
    refuse("SelfAdjointEigV2", np.array([[1, 0], [np.nan, 3]], f32))


def test_values_that_are_not_finite():
    """LAPACK must never see what would make it stop the process."""
    for dtype, value in itertools.product([f64, c128], [np.nan, np.inf]):
        a = np.full((30, 30), value, dtype)
        for op in "Cholesky", "MatrixInverse", "Qr", "Svd", "MatrixDeterminant":
            assert not np.isfinite(on_ours(Op(op, a))[0]).all()
        check_against([np.full_like(a, np.nan)], Op("MatrixSolveLs", a, a, 0, fast=False))


def test_wrong_shapes():
    squares = "Cholesky", "MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "SelfAdjointEigV2"
    for op in (*squares, "Qr", "Svd"):
        refuse(op, rand(f32, 3))
    for op in squares:
        refuse(op, rand(f32, 2, 3))
    for op in "MatrixSolve", "MatrixTriangularSolve":
        refuse(op, rand(f32, 2, 3), rand(f32, 2, 1))
        refuse(op, rand(f32, 2, 2), rand(f32, 3, 1))
    refuse("MatrixSolve", rand(f32, 2, 3, 3), rand(f32, 1, 3, 1))


@pytest.mark.parametrize("op", ["MatrixDeterminant", "LogMatrixDeterminant"])
def test_determinant_that_is_not_finite(op):
    for rows in (
        [[np.inf, np.inf], [1, 1]],
        [[np.nan, 1], [1, 1]],
        [[1, 0], [0, np.nan]],
        [[-np.inf, 0], [0, 1]],
    ):
        check(op, np.array(rows, f32))


def test_lu():
    for dtype, shape in itertools.product(dtypes("Lu"), [(3, 6, 6), (1, 1), (0, 0)]):
        check("Lu", rand(dtype, *shape), tol=64)
    refuse("Lu", np.zeros((2, 2), f32))
    refuse("Lu", rand(f32, 2, 3))


def test_square_root():
    for dtype in dtypes("MatrixSquareRoot"):
        check("MatrixSquareRoot", (rand(dtype, 2, 5, 5) + 12 * np.eye(5)).astype(dtype), tol=32)
    check("MatrixSquareRoot", np.array([[0, -4], [4, 0]], f64), tol=8)
    assert np.isnan(on_ours(Op("MatrixSquareRoot", np.diag([-1.0, 4])))[0]).all()


def test_general_eigenvalues():
    check("Eig", rand(c128, 0, 3, 3), Tout=c128)
    for matrices in rand(c128, 2, 5, 5), rand(f64, 2, 5, 5):
        values, vectors = on_ours(Op("Eig", matrices, Tout=c128))
        np.testing.assert_allclose(matrices @ vectors, vectors * values[:, None], atol=1e-12)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
        theirs = on_stock(Op("Eig", matrices, Tout=c128))[0]
        np.testing.assert_allclose(abs(values), np.sort(abs(theirs)), rtol=1e-12)
    refuse("Eig", rand(f64, 2, 3), Tout=c128)
    refuse("Eig", rand(f32, 2, 2), Tout=c128)


@pytest.mark.parametrize("side", [1, 2, 7])
def test_bands(side):
    for dtype in dtypes("TridiagonalSolve"):
        right = rand(dtype, 2, side, 3)
        check("TridiagonalMatMul", *(rand(dtype, 2, 1, side) for _ in range(3)), right, tol=8)
        dominant = (rand(dtype, 2, 3, side) + np.array([[0], [9], [0]])).astype(dtype)
        for pivots in False, True:
            check("TridiagonalSolve", dominant, right, partial_pivoting=pivots, tol=8)
        for lower, flips in itertools.product((False, True), repeat=2):
            bands = rand(dtype, min(side, 3), side, low=2)
            check("BandedTriangularSolve", bands, right, lower=lower, adjoint=flips, tol=64)
    check("TridiagonalSolve", rand(f64, 3, 6) * [[1], [0], [1]], rand(f64, 6, 2), tol=64)
    singular = np.zeros((3, side)), rand(f64, side, 1)
    check("TridiagonalSolve", *singular)
    assert np.isfinite(on_ours(Op("TridiagonalSolve", *singular, perturb_singular=True))[0]).all()
    refuse("TridiagonalSolve", rand(f64, 2, side), singular[1])


@pytest.mark.parametrize("lower", [False, True])
def test_a_singular_band_is_refused_only_at_the_start_of_a_batch(lower):
    bands = np.ones((2, 2, 3))
    bands[0, 0 if lower else 1, 2 if lower else 0] = 0
    refuse("BandedTriangularSolve", bands, rand(f64, 2, 3, 1), lower=lower)
    results = on_ours(Op("BandedTriangularSolve", bands[::-1].copy(), rand(f64, 2, 3, 1), lower=lower))[0]
    assert [np.isfinite(result).all() for result in results] == [True, False]
