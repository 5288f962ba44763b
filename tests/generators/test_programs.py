"""Random programs agree with stock. To study one: PYTHONPATH=tests python -m generators.programs --help."""

import numpy as np

from generators.programs.checks import differences, shrink
from generators.programs.source import write_program

QUICK_SEEDS = 50
SMALL_PROGRAM = """
STYLE, DECLARES_SHAPES, THREADS = 'graph', True, 1
SHAPES = {'x': [None], 'y': [None], 'ids': [None]}
REQUESTS = [
    {'x': [9], 'y': [9], 'ids': [1], 'turns': 0},
]
def program(x, y, ids, turns, one):
    v1 = tf.tanh(x)
    v2 = v1 * y
    return [v1, v2]
"""


def test_program(seed):
    source = write_program(seed)
    print(source)
    assert differences(source) == []


def test_a_small_error_is_a_difference():
    from generators.programs import comparison

    requests = comparison.settings_of(SMALL_PROGRAM)["REQUESTS"]
    reference = comparison.Reference(SMALL_PROGRAM, comparison.build(SMALL_PROGRAM), requests)
    first, second = reference.answers[0]
    assert reference.difference(0, [first, second]) is None
    for wrong in second * np.float32(1.0003), second * np.float32(np.nan), second[:, None]:
        assert reference.difference(0, [first, wrong]).startswith("result 1")


def test_shrinking_keeps_only_what_differs():
    only_in_stock = "tf.numpy_function(np.negative, [{}], tf.float32)"
    smaller = shrink(SMALL_PROGRAM.replace("v1 * y", only_in_stock.format("v1")))
    assert smaller.endswith(f"one):\n    v2 = {only_in_stock.format('x')}\n    return [v2]\n")
