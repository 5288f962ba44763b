"""Matrices are well conditioned, and the results of decompositions are used so that signs cancel."""

import itertools

import numpy as np
import pytest

from gradients.checks import check_gradient, check_program, real
from support import libraries
from support.harness import Op
from support.signatures import c128, f64
from support.values import rand

pytestmark = libraries.needs_module("linalg")
FLAGS = list(itertools.product((False, True), repeat=2))


def regular(dtype, *shape):
    return rand(dtype, *shape, low=-1, high=1) + np.eye(*shape[-2:]) * np.arange(3, 3 + 2 * shape[-1], 2)


def gram(x):
    return Op("BatchMatMulV2", x, x, adj_y=True)


@pytest.mark.parametrize("dtype", [f64, c128], ids=str)
def test_solvers(dtype):
    square = regular(dtype, 2, 3, 3)
    for flip, lower in FLAGS:
        check_gradient("MatrixTriangularSolve", square, rand(dtype, 3, 2), adjoint=flip, lower=lower)
    for flip in (False, True):
        check_gradient("MatrixInverse", square, adjoint=flip)
        check_gradient("MatrixSolve", square, rand(dtype, 2, 3, 2), adjoint=flip)
    check_gradient("MatrixDeterminant", square, skip=["stock"] * (dtype == c128))
    check_program(Op("Cholesky", gram(square)))


def test_log_determinant():
    check_gradient("LogMatrixDeterminant", regular(f64, 2, 3, 3), outputs=[1])


def test_least_squares():
    for shape, damping in itertools.product([(4, 2), (2, 4), (3, 3)], (0, 0.5)):
        check_gradient(
            "MatrixSolveLs", regular(f64, *shape), real(shape[0], 2), np.float64(damping), wrt=[0, 1]
        )


@pytest.mark.parametrize("dtype", [f64, c128], ids=str)
def test_qr(dtype):
    for shape in [(2, 3, 3), (4, 2), (2, 4)]:
        check_gradient("Qr", regular(dtype, *shape))


def rebuilt(left, values, right):
    return Op("BatchMatMulV2", Op("Mul", left, Op("ExpandDims", Op("Sqrt", values), -2)), right, adj_y=True)


@pytest.mark.parametrize("dtype", [f64, c128], ids=str)
def test_eigen(dtype):
    x = regular(dtype, 2, 3, 3)
    check_gradient("SelfAdjointEigV2", x, compute_v=False, outputs=[0])
    parts = Op("SelfAdjointEigV2", x)
    check_program(rebuilt(parts[1], parts[0], parts[1]))


@pytest.mark.parametrize("dtype", [f64, c128], ids=str)
def test_svd(dtype):
    # Stock heeds the imaginary part of a seed, though singular values have none.
    skip = ["stock second" if dtype == f64 else "stock"]
    for shape in [(2, 3, 3), (4, 2), (2, 4)]:
        x = regular(dtype, *shape)
        check_gradient("Svd", x, compute_uv=False, outputs=[0], skip=skip)
        parts = Op("Svd", x)
        check_program(rebuilt(parts[1], parts[0], parts[2]), skip=skip)
    for shape, side in [((3, 2), 1), ((2, 3), 2)]:
        check_program(
            Op("Square", Op("Svd", regular(f64, *shape), full_matrices=True)[side]), skip=["stock second"]
        )


@pytest.mark.parametrize("dtype", [f64, c128], ids=str)
def test_bands(dtype):
    skip = ["stock"] * (dtype == c128)  # Stock leaves out some conjugates.
    check_gradient(
        "TridiagonalMatMul", *(rand(dtype, 2, 1, 4) for _ in range(3)), rand(dtype, 2, 4, 2), skip=skip
    )
    diagonals = rand(dtype, 2, 3, 4) + np.array([[0], [9], [0]])
    check_gradient("TridiagonalSolve", diagonals, rand(dtype, 2, 4, 2), skip=skip)
    for lower, adjoint in FLAGS:
        bands = rand(dtype, 2, 4, low=1)
        check_gradient("BandedTriangularSolve", bands, rand(dtype, 2, 4, 2), lower=lower, adjoint=adjoint)


def test_square_root():
    check_gradient("MatrixSquareRoot", real(2, 3, 3) + 9 * np.eye(3))
    check_gradient("MatrixSquareRoot", rand(c128, 3, 3) + 9 * np.eye(3), skip=["stock"])


def test_general_eigenvalues():
    # Stock leaves the values of a real matrix in no particular order.
    for matrix, skip in (real(3, 3) + np.diag([0, 10, 20]), ["stock"]), (rand(c128, 3, 3), []):
        parts = Op("Eig", matrix, Tout=c128)
        check_program(
            Op("Mul", Op("ComplexAbs", parts[1], Tout=f64), Op("ComplexAbs", parts[0], Tout=f64)), skip=skip
        )
    check_gradient("Eig", rand(c128, 3, 3), Tout=c128, compute_v=False, outputs=[0], skip=["stock second"])
