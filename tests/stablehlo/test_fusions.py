"""JAX's primitives are raised to the instructions that TensorFlow's ops give, in one plan for all shapes."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

import pytfc
from pytfc import ops
from stablehlo.modules import UNOPTIMISED, assert_same, exported
from stablehlo.programs import convolve, pool
from support.plans import outline

ROWS, IMAGES = "b, n, 8", "b, n, 6, 8"
SIZES = {"b": 2, "n": 5}, {"b": 1, "n": 1}, {"b": 3, "n": 12}


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32) / 3


def dense(x, width=8):
    return x @ weight(x.shape[-1], width)


def flax_layer_norm(x):
    mean = x.mean(-1)
    variance = jnp.maximum(0, (x * x).mean(-1) - mean * mean)
    return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-3) * weight(8)) + weight(1, 8)


def group_norm(x):
    return nn.standardize(x.reshape(*x.shape[:3], 2, 4), (1, 2, 4)).reshape(x.shape)


def heads(x, count):
    return x[..., : 2 * count].reshape(*x.shape[:2], count, 2)


def attention(x, key_heads=4, **options):
    return nn.dot_product_attention(
        heads(x, 4), heads(x[::-1], key_heads), heads(x[:, ::-1], key_heads), **options
    )


def attention_by_einsum(x):
    scores = jnp.einsum("bqhd,bkhd->bhqk", heads(x, 4), heads(x[::-1], 4)) / 2
    return jnp.einsum("bhqk,bkhd->bqhd", nn.softmax(scores), heads(x, 4))


def mean_pool(x, sizes=(1, 3, 3, 1), strides=(1, 2, 2, 1), counts=None):
    add = pool(0.0, lax.add, sizes, strides, "SAME")
    ones = jnp.ones([size if taps > 1 else 1 for size, taps in zip(x.shape, sizes, strict=True)])
    return add(x) / (add(ones) if counts is None else counts)


def max_pool(x, sizes=(1, 3, 3, 1), strides=(1, 2, 2, 1), padding="SAME"):
    return pool(-jnp.inf, lax.max, sizes, strides, padding)(x)


def resize(x, method):
    return jax.image.resize(x, (x.shape[0], 11, 13, x.shape[3]), method)


def recurrence(x, reverse=False):
    def step(state, row):
        state = jnp.tanh(dense(row, 4) + dense(state, 4))
        return state, state

    return lax.scan(step, jnp.zeros((x.shape[0], 4)), x.swapaxes(0, 1), reverse=reverse)[1]


ACTIVATIONS = {
    "relu": nn.relu,
    "relu6": nn.relu6,
    "prelu": nn.leaky_relu,
    "elu": nn.elu,
    "selu": nn.selu,
    "softplus": nn.softplus,
    "sigmoid": nn.sigmoid,
    "swish": nn.silu,
    "hard_swish": nn.hard_swish,
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_tanh": nn.gelu,
}

# The input's shape, the computation, and the outline of its plan.
FUSIONS = {
    **{name: (ROWS, lambda x, f=f: f(dense(x)), f"contract{{{name}}}") for name, f in ACTIVATIONS.items()},
    "softmax": (ROWS, nn.softmax, "softmax"),
    "log_softmax": (ROWS, nn.log_softmax, "LogSoftmax"),
    "standardize": (ROWS, nn.standardize, "norm"),
    "flax_layer_norm": (ROWS, flax_layer_norm, "norm{mul add}"),
    "rms_norm": (
        ROWS,
        lambda x: x * lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weight(8),
        "norm{mul}",
    ),
    "group_norm": (IMAGES, group_norm, "norm"),
    "attention": (ROWS, attention, "attention{mul}{}"),
    "causal_attention": (ROWS, partial(attention, is_causal=True), "iota attention{mul less_equal select}{}"),
    "grouped_attention": (ROWS, partial(attention, key_heads=2), "attention{mul}{}"),
    "attention_by_einsum": (ROWS, attention_by_einsum, "attention{div}{}"),
    "same_convolution": (
        IMAGES,
        lambda x: nn.relu(convolve((2, 2), "SAME")(x, weight(3, 3, 8, 4))),
        "conv{relu}",
    ),
    "same_convolution_1d": (
        ROWS,
        lambda x: nn.relu(
            convolve((2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))(x, weight(3, 8, 4))
        ),
        "conv{relu}",
    ),
    "max_pool": (IMAGES, max_pool, "pool"),
    "max_pool_1d": (ROWS, partial(max_pool, sizes=(1, 2, 1), strides=(1, 2, 1)), "pool"),
    "max_pool_3d": (
        "b, n, 3, 4, 2",
        partial(max_pool, sizes=(1, 2, 2, 2, 1), strides=(1, 1, 2, 2, 1)),
        "pool",
    ),
    "max_pool_channels_first": (
        "b, 8, n, 6",
        partial(max_pool, sizes=(1, 1, 3, 3), strides=(1, 1, 2, 2)),
        "pool",
    ),
    "max_pool_with_zeros": (
        IMAGES,
        lambda x: max_pool(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), padding="VALID"),
        "pool",
    ),
    "mean_pool": (IMAGES, mean_pool, "pool"),
    "mean_pool_static": ("b, 5, 6, 8", mean_pool, "pool"),
    "mean_pool_unpadded": (IMAGES, partial(mean_pool, sizes=(1, 1, 2, 1), counts=2), "pool"),
    "mean_pool_with_zeros": (IMAGES, partial(mean_pool, counts=9), "pool div"),
    "resize": ("b, 5, 6, 3", partial(resize, method="linear"), "_HloResample _HloResample"),
    "resize_cubic": ("b, 30, 6, 20", partial(resize, method="cubic"), "_HloResample _HloResample"),
    "strided_slices": (ROWS, lambda x: x[::-1, ::2, 1::2] + x[:, ::2, ::2], "add"),
    "scan": (ROWS, recurrence, "contract scan{contract{add tanh}}"),
    "reversed_scan": (ROWS, partial(recurrence, reverse=True), "contract scan{contract{add tanh}}"),
}


class Compiled:
    def __init__(self, shape, function):
        program = exported(function, [shape], ["f4"])
        graph = pytfc.Graph()
        with graph.as_default():
            sizes = [int(size) if size.isdigit() else None for size in shape.split(", ")]
            x = ops.Placeholder(dtype=pytfc.float32, shape=sizes, name="x")
            attrs = {"version": 10, "platforms": ["CPU"], "Tout": [pytfc.float32], "Sout": [None]}
            (self.y,) = ops.XlaCallModule([x], module=program.mlir_module_serialized, **attrs)
        self.session = pytfc.Session(graph)

    def run(self, x):
        return self.session.run([self.y], {"x": x})

    def plan(self, x):
        return self.session.plan(self.y, {"x": x})


@pytest.mark.parametrize("name", FUSIONS)
def test_fusion(name):
    shape, function, expected = FUSIONS[name]
    compiled, reference = Compiled(shape, function), jax.jit(function, compiler_options=UNOPTIMISED)
    inputs = [9 * weight(*eval(shape, {}, sizes)) for sizes in SIZES]
    plan = compiled.plan(inputs[0])
    assert outline(plan) == expected, plan
    assert compiled.plan(inputs[-1]) == plan
    for x in inputs:
        assert_same(compiled.run(x), reference(x))


@pytest.mark.parametrize("name", [name for name in FUSIONS if re.search("pool|softmax|resize", name)])
def test_nan_and_infinities(name):
    shape, function, _ = FUSIONS[name]
    x = weight(*eval(shape, {}, SIZES[-1]))
    x[0] = -np.inf
    x[1:].flat[::37] = [np.nan, np.inf, -np.inf]
    assert_same(Compiled(shape, function).run(x), jax.jit(function, compiler_options=UNOPTIMISED)(x))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_at_the_edges(name):
    x = np.float32([np.nan, np.inf, -np.inf, 0, 30, -30, 1e-3, -1e-3, 1e10, -1e10])
    (ours,) = Compiled("n", ACTIVATIONS[name]).run(x)
    expected = jax.jit(ACTIVATIONS[name], compiler_options=UNOPTIMISED)(x)
    np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-9)
