"""The examples, the demo, and the code in the manual."""

import os
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import pytfc
from support import libraries
from support.programs import DIGITS, config, python, run

EXAMPLES = libraries.ROOT / "examples"
CLUSTER_PAGE = pytest.param("docs/cluster.md", marks=libraries.needs_module("grpc"))
OUTPUTS = {
    "c/eager.c": "5 11 11 25\n",
    "c/graph.c": "144\n",
    "c/train.c": "w = 3.000\n",
    "python/fit_line.py": "y = 3.00 x + 2.00\n",
    "python/frozen_graph.py": "[ 5. 13.]\n[17.]\n",
}


def compiled(source, folder):
    """Under the leak checker, which thus also sees what the library allocates."""
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsanitize=address"]
    run("cc", *flags, source, *config("--cflags", "--libs"), "-o", folder / "example")
    return folder / "example"


@pytest.mark.parametrize("name", OUTPUTS)
def test_example(name, tmp_path):
    source = EXAMPLES / name
    command = [compiled(source, tmp_path)] if source.suffix == ".c" else [sys.executable, source]
    assert run(*command, env={"PYTHONPATH": str(libraries.ROOT)}) == OUTPUTS[name]


def test_the_demo(tmp_path):
    program = compiled(EXAMPLES / "c/run_model.c", tmp_path)
    output = run(
        sys.executable, EXAMPLES / "digits/demo.py", program, DIGITS, env={"PYTHONPATH": str(libraries.ROOT)}
    )
    from_c, from_python = re.findall(r"  scores .*", output)
    assert from_c == from_python
    assert "the digit 3" in output


def test_fine_tuning_that_is_killed_and_resumed_ends_with_the_same_weights(tmp_path):
    command = [sys.executable, EXAMPLES / "digits/fine_tune.py"]
    environment = {"PYTHONPATH": str(libraries.ROOT)}
    before, after = map(float, re.findall(r"\d\.\d+", run(*command, tmp_path / "whole", env=environment)))
    assert before < 0.7 < 0.9 < after
    with subprocess.Popen([*command, tmp_path / "cut"], env=os.environ | environment) as process:
        while process.poll() is None and not (tmp_path / "cut/checkpoint.index").exists():
            time.sleep(0.001)
        process.kill()
    resumed_at = int(
        re.search(r"Resuming at step (\d+)", run(*command, tmp_path / "cut", env=environment))[1]
    )
    assert 0 < resumed_at < 300
    whole, cut = (dict(pytfc.CheckpointReader(tmp_path / name / "checkpoint")) for name in ("whole", "cut"))
    np.testing.assert_equal(cut, whole)
    assert (tmp_path / "cut/base/saved_model.pb").exists()


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/training.md",
        "docs/plugins.md",
        "docs/python-plugins.md",
        CLUSTER_PAGE,
    ],
)
def test_the_python_in_the_manual_runs(page):
    blocks = re.findall(
        r"```python\n(.*?)```", (libraries.ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert blocks
    python("\n".join(blocks))
