"""Pickles keep all state, and those of the first release still open."""

import base64
import copy
import pickle

import numpy as np
import pytest

import pytfc
from pytfc import optimizers

# Written by 0.1.0: a variable after 50 steps of Adam(0.1) with a gradient of 1, that optimizer, a
# TensorHandle and a Tensor.
FIRST_RELEASE = """
gASVygMAAAAAAAAojA9weXRmYy5fdmFyaWFibGWUjAhWYXJpYWJsZZSTlIwWbnVtcHkuX2NvcmUubXVsdGlhcnJheZSMDF9yZWNvbnN0
cnVjdJSTlIwFbnVtcHmUjAduZGFycmF5lJOUSwCFlEMBYpSHlFKUKEsBSwGFlGgGjAVkdHlwZZSTlIwCZjSUiYiHlFKUKEsDjAE8lE5O
Tkr/////Sv////9LAHSUYolDBDoAgMCUdJRijAxweXRmYy5kdHlwZXOUjAVEVHlwZZSTlEsBhZRSlIaUUpR9lCiMBG5hbWWUjAF3lIwJ
dHJhaW5hYmxllIh1YowQcHl0ZmMub3B0aW1pemVyc5SMBEFkYW2Uk5QpgZR9lCiMDl9sZWFybmluZ19yYXRllGgCaAVoCEsAhZRoCoeU
UpQoSwEpaA+MAmY4lImIh5RSlChLA2gTTk5OSv////9K/////0sAdJRiiUMImpmZmZmZuT+UdJRiaBlLAoWUUpSGlFKUfZQoaB+MDWxl
YXJuaW5nX3JhdGWUaCGJdWKMCml0ZXJhdGlvbnOUaAJoBWgISwCFlGgKh5RSlChLASloD4wCaTiUiYiHlFKUKEsDaBNOTk5K/////0r/
////SwB0lGKJQwgyAAAAAAAAAJR0lGJoGUsJhZRSlIaUUpR9lChoH2g3aCGJdWKMBl9zbG90c5R9lCiKBlD4vsF6f4wEbWVhbpSGlGgd
aAJoBWgISwCFlGgKh5RSlChLAUsBhZRoEolDBD+ufj+UdJRiaBuGlFKUfZQoaB+MBncvbWVhbpRoIYl1YoaUigZQ+L7Ben+MBnNxdWFy
ZZSGlGgdaAJoBWgISwCFlGgKh5RSlChLAUsBhZRoEolDBPjbRz2UdJRiaBuGlFKUfZQoaB+MCHcvc3F1YXJllGghiXVihpR1jAZfYmV0
YXOURz/szMzMzMzNRz/v987ZFocrhpSMCF9lcHNpbG9ulEc+etfymryvSHVijA1weXRmYy5faGFuZGxllIwMVGVuc29ySGFuZGxllJOU
aAVoCEsAhZRoCoeUUpQoSwFLAoWUaA+MAk84lImIh5RSlChLA4wBfJROTk5K/////0r/////Sz90lGKJXZQoQwJhAJRDAJRldJRiaBlL
B4WUUpSGlFKUjA1weXRmYy5fdGVuc29ylIwGVGVuc29ylJOUaAVoCEsAhZRoCoeUUpQoSwFLAoWUaA+MAmk0lImIh5RSlChLA2gTTk5O
Sv////9K/////0sAdJRiiUMIBwAAAAgAAACUdJRiaBlLA4WUUpSGlFKUdJQu
"""
MAKERS = {"adam": lambda: optimizers.Adam(0.1), "momentum": lambda: optimizers.SGD(0.1, momentum=0.9)}


def test_pickles_of_the_first_release():
    weight, adam, handle, tensor = pickle.loads(base64.b64decode(FIRST_RELEASE))
    assert (weight.name, adam.iterations.item()) == ("w", 50)
    assert (handle.tolist(), tensor.numpy().tolist()) == ([b"a\0", b""], [7, 8])
    assert weight.item() == pytest.approx(-4, 1e-4)
    adam.apply_gradients([([1.0], weight)])
    assert weight.item() == pytest.approx(-4.1, 1e-4)


def step(optimizer, weights):
    optimizer.apply_gradients([(weight * weight + index, weight) for index, weight in enumerate(weights)])


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


RESTORERS = {
    "together": through_pickle,
    "apart": lambda pair: [through_pickle(part) for part in pair],
    "twice": lambda pair: through_pickle(through_pickle(pair)),
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])
@pytest.mark.parametrize("restore", RESTORERS)
@pytest.mark.parametrize("kind", MAKERS)
def test_an_optimizer_goes_on_where_it_was(kind, restore, mode):
    optimizer, weights = MAKERS[kind](), [pytfc.Variable([0.5, -0.25]) for _ in range(2)]
    for _ in range(3):
        step(optimizer, weights)
    restored, copies = RESTORERS[restore]((optimizer, weights))
    for _ in range(2):
        step(optimizer, weights)
        mode(step)(restored, copies)
    np.testing.assert_allclose([w.numpy() for w in copies], [w.numpy() for w in weights], rtol=1e-6)


def test_another_variable_gets_none_of_the_restored_state():
    optimizer, weight = MAKERS["momentum"](), pytfc.Variable(1.0)
    step(optimizer, [weight])
    assert optimizer.slot(weight, "velocity").item() != 0
    assert through_pickle(optimizer).slot(pytfc.Variable(5.0), "velocity").item() == 0
