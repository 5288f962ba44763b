"""Random ops give stock's streams: exactly, or within two units for normal ones."""

import itertools

import numpy as np
import pytest

from support.harness import (
    Op,
    agree,
    check,
    check_against,
    check_steps,
    dtypes,
    on_ours,
    refuse,
    refuse_steps,
)
from support.signatures import f32, i32, i64, string, u64
from support.values import rand, rng, tensor
from support.variables import assigned, read

SHAPES = [tensor([], i32), [0, 2], [3, 5], tensor([40_001], i64)]
SEEDS = [7, -3]
KEY = tensor([2**63 + 5], u64), tensor([2**64 - 2, 9], u64), 1


def fresh_seeds():
    return {"seed": rng.integers(1, 2**62), "seed2": rng.integers(-(2**62), 2**62)}


@pytest.mark.parametrize(
    ("op", "tol"), [("RandomUniform", 0), ("RandomStandardNormal", 2), ("TruncatedNormal", 2)]
)
def test_seeded(op, tol):
    for dtype, shape in itertools.product(dtypes(op, "dtype"), SHAPES):
        seeds = fresh_seeds()
        for _ in range(2):
            check(op, shape, dtype=dtype, **seeds, tol=tol)
    for shape in ([-1], [[2]], 2):
        refuse(op, shape, dtype=f32, seed=1)
    first, second = (on_ours(Op(op, [20], dtype=f32))[0] for _ in range(2))
    assert not np.array_equal(first, second)


def test_seeded_integers():
    for dtype, shape in itertools.product((i32, i64), SHAPES):
        check(
            "RandomUniformInt", shape, tensor(-5, dtype), tensor(np.iinfo(dtype).max, dtype), **fresh_seeds()
        )
    for shape, low, high in [([2], 3, 3), ([0], 3, 3), ([2], [0], 3)]:
        agree("RandomUniformInt", shape, low, high, seed=1)


@pytest.mark.parametrize(
    ("op", "with_key", "tol"),
    [
        ("StatelessRandomUniform", "StatelessRandomUniformV2", 0),
        ("StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2", 0),
        ("StatelessRandomNormal", "StatelessRandomNormalV2", 2),
        ("StatelessTruncatedNormal", "StatelessTruncatedNormalV2", 2),
    ],
)
def test_stateless(op, with_key, tol):
    for dtype, shape in itertools.product(dtypes(op, "dtype"), SHAPES):
        check(op, shape, SEEDS, dtype=dtype, tol=tol)
        check(with_key, shape, *KEY, dtype=dtype, tol=tol)
    check(op, [5], tensor([2**40, -1], i64), tol=tol)
    refuse(op, [5], [1, 2, 3])
    for key, counter, algorithm in [(*KEY[:2], 3), (*KEY[:2], 2), (*KEY[:2], 9), (KEY[1], KEY[1], 1)]:
        agree(with_key, [5], key, counter, algorithm, tol=tol)
    # Stock reads past the end of a short counter.
    assert "at least 2" in on_ours(Op(with_key, [5], KEY[0], KEY[0], 1))[1]


def test_stateless_integers():
    for op, seeding in [("StatelessRandomUniformInt", [SEEDS]), ("StatelessRandomUniformIntV2", KEY)]:
        for dtype in dtypes(op, "dtype"):
            check(op, [3, 7], *seeding, tensor(2, dtype), tensor(np.iinfo(dtype).max - 9, dtype))
        refuse(op, [2], *seeding, 3, 2)


def test_keys():
    check("StatelessRandomGetAlg")
    for op, seeds in itertools.product(
        ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"),
        (SEEDS, tensor([2**40, 1], i64), [1]),
    ):
        agree(op, seeds)


def test_skip():
    variable, assign = assigned(tensor([-300, 4, 5], i64))
    check_steps(assign, Op("RngReadAndSkip", variable, 1, 7), read(variable))
    variable, assign = assigned(tensor([1, 2], i64))
    refuse_steps(assign, Op("RngReadAndSkip", variable, 1, 7))


def test_shuffle():
    for dtype, shape in itertools.product((f32, string), [(), (0,), (1, 3), (30,), (700,), (9, 2, 2)]):
        seeds = fresh_seeds()
        for _ in range(2):
            check("RandomShuffle", rand(dtype, *shape), **seeds)
        check("StatelessShuffle", rand(dtype, *shape), *KEY)


def test_multinomial():
    for dtype in dtypes("Multinomial"):
        logits = rand(dtype, 3, 6)
        logits[0, 1] = -np.inf
        seeds = fresh_seeds()
        for _ in range(2):
            check("Multinomial", logits, 5, **seeds)
        check("StatelessMultinomial", logits, 5, SEEDS, output_dtype=i32)
    rows = rand(f32, 400, 50)  # Enough for threads. A row's draws do not depend on the rows that follow it.
    [many] = on_ours(Op("StatelessMultinomial", rows, 3, SEEDS))
    check_against([many[:4]], Op("StatelessMultinomial", rows[:4], 3, SEEDS))
    check("StatelessMultinomial", rows[:4], 3, SEEDS)
    for shape, count in [((2, 0), 1), ((2,), 1), ((2, 2), -1), ((0, 2), 1), ((2, 2), 0)]:
        agree("StatelessMultinomial", rand(f32, *shape), count, SEEDS)
