"""Pictures of digits, drawn by a pen that shakes."""

import itertools
from typing import Any

import numpy as np

SIDE = 16
# The path of a pen for each digit: pairs of x and y, on a grid from 0 to 8.
PEN_PATHS = [
    ["40 11 04 17 48 77 84 71 40"],
    ["40 48", "22 40 48"],
    ["02 20 60 82 74 08 88", "11 40 72 18 88"],
    ["01 30 71 63 34 75 77 48 07", "00 80 33 75 77 38 07"],
    ["68 60 05 85", "10 05 85 65 62 68"],
    ["80 10 04 43 85 77 38 07"],
    ["70 31 04 17 48 77 85 44 05"],
    ["00 80 38", "00 80 54 48"],
    ["44 12 20 60 72 44 16 28 68 76 44"],
    ["83 44 03 11 40 71 83 67 28", "83 44 03 11 40 81 88"],
]


def draw(digit: int, random: np.random.Generator) -> Any:
    """A picture from 0 (paper) to 1 (ink), with the pen's path shaken, slanted, scaled and moved."""
    corners = (
        np.array([[int(x), int(y)] for x, y in map(list, random.choice(PEN_PATHS[digit]).split())]) / 8 - 0.5
    )
    corners = corners + random.normal(0, 0.04, corners.shape)
    distortion = np.diag(random.uniform([6, 9], [11, 13])) + random.normal(0, 1, (2, 2))
    corners = corners @ distortion + (SIDE - 1) / 2 + random.uniform(-1.5, 1.5, 2)
    points = np.concatenate([np.linspace(a, b, 12) for a, b in itertools.pairwise(corners)])
    pixels = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), axis=-1)
    distance = np.linalg.norm(pixels[:, :, None] - points, axis=-1).min(axis=-1)
    ink = np.clip((random.uniform(0.9, 1.8) - distance) * random.uniform(1, 3), 0, 1)
    return np.clip(ink + random.normal(0, random.uniform(0, 0.1), ink.shape), 0, 1)[..., None]


def examples(count: int, seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    digits = random.integers(0, 10, count)
    return np.array([255 * draw(digit, random) for digit in digits], np.float32), digits
