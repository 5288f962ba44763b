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
    on_stock,
    refuse,
    refuse_steps,
)
from support.signatures import f32, f64, i32, i64, string, u64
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


def test_gamma():
    key = tensor([5], u64), tensor([1, 2], u64), 1
    for dtype in dtypes("RandomGamma"):
        alpha = tensor([[0.1, 1], [2.5, 40]], dtype)
        check_steps(*(Op("RandomGamma", [5, 3], alpha, seed=3) for _ in range(2)), tol=4)
        check("StatelessRandomGammaV2", [9, 2, 2], SEEDS, alpha, tol=4)
        check("StatelessRandomGammaV3", [9, 2, 2], *key, alpha, tol=4)
    refuse("StatelessRandomGammaV2", [9, 3], SEEDS, alpha)
    alpha, sample = rand(f64, 9, 1, low=0.1, high=9), rand(f64, 30, low=0.01, high=30)
    check("RandomGammaGrad", alpha, sample, tol=64)


def test_poisson():
    for dtype, out in (f32, i64), (f64, f32), (i32, i32):
        rates = tensor([0, 0.5, 3, 9.9, 10, 77, 1e5], dtype)
        check_steps(*(Op("RandomPoissonV2", [40], rates, seed=3, dtype=out) for _ in range(2)))
        check("StatelessRandomPoisson", [40, 7], SEEDS, rates, dtype=out)
    rates = tensor([3, 50], f32)
    expected = on_stock(Op("RandomPoissonV2", [9], rates, seed=4, dtype=f32))
    check_against(expected, Op("RandomPoisson", [9], rates, seed=4))
    # Stock never returns from these.
    endless = tensor([np.nan, 1e30], f32)
    check_against([tensor([0, 2**31 - 1])], Op("StatelessRandomPoisson", [2], SEEDS, endless, dtype=i32))


def test_binomial():
    for dtype in f32, f64:
        counts, chances = tensor([[0], [3], [25], [4000]], dtype), tensor([0, 0.1, 0.4, 0.8, 1], dtype)
        check("StatelessRandomBinomial", [30, 4, 5], SEEDS, counts, chances, dtype=i32)
    refuse("StatelessRandomBinomial", [30, 5], SEEDS, counts, chances)


@pytest.mark.parametrize("bounds", [(-3, 2), (-0.2, 0.6), (3, 9), (-np.inf, -2), (1, np.inf)], ids=str)
def test_parameterized_truncated_normal(bounds):
    """So few, since stock's draws depend on how it shares them among threads."""
    for dtype in f32, f64:
        parameters = [tensor(value, dtype) for value in (0.1, 1.2, *bounds)]
        op = "ParameterizedTruncatedNormal"
        check_steps(*(Op(op, [1, 30], *parameters, seed=3) for _ in range(2)), tol=8)
        parameters[0] = tensor([0.1, 0.2], dtype)
        check("StatelessParameterizedTruncatedNormal", [3, 2], SEEDS, *parameters, tol=8)
    refuse(op, [4], 0.0, 1.0, 1.0, 0.0)


def test_generator_in_a_variable():
    state, assign = assigned(tensor([-2, 5, 77], i64))
    draws = [
        *(Op(op, state, 1, [3, 5], dtype=f32) for op in ("StatefulUniform", "StatefulStandardNormalV2")),
        Op("RngSkip", state, 1, 9),
        Op("StatefulTruncatedNormal", state, 1, [7], dtype=f64),
        Op("StatefulUniformInt", state, 1, [7], -3, 9),
        Op("StatefulUniformFullInt", state, 1, [7], dtype=u64),
    ]
    check_steps(assign, *draws, read(state), tol=2)
    # Stock no longer runs the first version, whose state starts with the algorithm.
    tagged, assign_tagged = assigned(tensor([1, -2, 5, 77], i64))
    expected = on_stock(assign, Op("StatefulStandardNormalV2", state, 1, [3, 5], dtype=f32))
    check_against(expected, assign_tagged, Op("StatefulStandardNormal", tagged, [3, 5], dtype=f32), tol=2)
    first, second = (on_ours(Op("NonDeterministicInts", [4]))[0] for _ in range(2))
    assert len({*first, *second}) == 8


def test_random_crops():
    boxes = tensor([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.7, 0.7]]])
    for seed in range(12):
        size = [int(rng.integers(1, 300)), 200, 3]
        check(
            "StatelessSampleDistortedBoundingBox", size, boxes, seed / 11, [seed, 1], area_range=[0.05, 0.5]
        )
    whole = {"use_image_if_no_bounding_boxes": True, "seed": 2}
    check_steps(*(Op("SampleDistortedBoundingBox", size, boxes[:, :0], **whole) for _ in range(2)))
    check_steps(*(Op("SampleDistortedBoundingBoxV2", size, boxes, 0.3, seed=2) for _ in range(2)))
    for wrong in boxes[:, :0], boxes * 2:
        refuse("SampleDistortedBoundingBoxV2", size, wrong, 0.3)


@pytest.mark.parametrize("op", ["UniformCandidateSampler", "LogUniformCandidateSampler"])
def test_candidates(op):
    classes = rand(i64, 6, 2, low=0, high=30)
    for unique in False, True:
        attrs = {"num_true": 2, "num_sampled": 20, "unique": unique, "range_max": 30, "seed": 5}
        first, second = (Op(op, classes, **attrs) for _ in range(2))
        check_steps(first, Op("ComputeAccidentalHits", classes, second, num_true=2), tol=2)
    refuse(op, classes, **attrs | {"num_sampled": 31})
