"""Models of many kinds that stock TensorFlow wrote give stock's results."""

import concurrent.futures
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import run

import pytfc
from pytfc.cli import main

MAKER = Path(__file__).with_name("stock_models.py")
NAMES = re.findall(r"@maker\ndef (\w+)", MAKER.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    run(sys.executable, MAKER, folder, env={"KERAS_BACKEND": "tensorflow"})
    return folder


def runs_of(folder):
    return pickle.loads((folder / "runs.pickle").read_bytes())


def assert_same(ours, stocks):
    assert ours.keys() == stocks.keys()
    for key, expected in stocks.items():
        if expected.dtype.kind == "f" and expected.size:
            assert np.ptp(expected) > 1e-3, "such a result would say little"
            np.testing.assert_allclose(ours[key], expected, atol=1e-4 * np.abs(expected).max(), strict=True)
        else:
            np.testing.assert_array_equal(ours[key], expected, strict=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_results(folder, name, threads):
    with pytfc.load(folder / name, threads=threads) as model:
        for inputs, expected in runs_of(folder / name):
            assert_same(model(**inputs), expected)


@pytest.mark.parametrize("name", NAMES)
def test_check_agrees(folder, name):
    assert main(["check", str(folder / name)]) == 0


@pytest.mark.parametrize("name", ["recurrent", "image_layers", "version_1_frozen_graph"])
def test_many_threads_share_a_model(folder, name):
    runs = runs_of(folder / name) * 20
    with pytfc.load(folder / name) as model, concurrent.futures.ThreadPoolExecutor(4) as pool:
        for ours, (_, expected) in zip(pool.map(model, [inputs for inputs, _ in runs]), runs, strict=True):
            assert_same(ours, expected)
