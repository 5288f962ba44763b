"""Seeded random JAX programs with open sizes. Each is exported once, and held to JAX on several shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stablehlo.modules import UNOPTIMISED, assert_same, call_exported, exported

QUICK_SEEDS = 6
WIDTH = 8
LAYERS = []


def layer(make):
    """It draws what it needs from a generator, and gives a function from [b, n, WIDTH] to [b, m, WIDTH]."""
    LAYERS.append(make)
    return make


def weight(rng, *shape):
    return (rng.standard_normal(shape) / np.prod(shape[:-1]) ** 0.5).astype(np.float32)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


@layer
def dense(rng):
    w, bias = weight(rng, WIDTH, WIDTH), weight(rng, WIDTH)
    exact_gelu = jax.tree_util.Partial(jax.nn.gelu, approximate=False)
    activate = pick(
        rng,
        jax.nn.relu,
        jax.nn.relu6,
        jax.nn.gelu,
        exact_gelu,
        jax.nn.silu,
        jax.nn.hard_swish,
        jax.nn.elu,
        jax.nn.selu,
        jax.nn.softplus,
        jnp.tanh,
    )
    return lambda x: activate(x @ w + bias)


@layer
def norm(rng):
    axis = pick(rng, -1, 1, (1, 2))
    return pick(
        rng,
        lambda x: jax.nn.standardize(x, axis, epsilon=0.1),
        lambda x: x * lax.rsqrt((x * x).mean(axis, keepdims=True) + 0.1),
        lambda x: 4 * jax.nn.softmax(x, axis),
        lambda x: jax.nn.log_softmax(x, axis) / 4,
        jax.vmap(jax.nn.softmax, 1, 1),
    )


@layer
def attention(rng):
    heads, key_heads = pick(rng, (1, 1), (2, 2), (4, 2), (4, 1))
    size, is_causal = WIDTH // heads, pick(rng, False, True)
    weights = [weight(rng, WIDTH, count * size) for count in (heads, key_heads, key_heads)]

    def attend(x):
        q, k, v = ((x @ w).reshape(*x.shape[:2], w.shape[1] // size, size) for w in weights)
        return x + jax.nn.dot_product_attention(q, k, v, is_causal=is_causal).reshape(x.shape)

    return attend


@layer
def convolution(rng):
    groups, stride, dilation = pick(rng, 1, 2, WIDTH), pick(rng, 1, 2, 3), pick(rng, 1, 2)
    w = weight(rng, pick(rng, 1, 2, 3), WIDTH // groups, WIDTH)
    padding = pick(rng, "SAME", [((len(w) - 1) * dilation, 0)])
    layout = "NWC", "WIO", "NWC"
    return lambda x: lax.conv_general_dilated(x, w, [stride], padding, None, [dilation], layout, groups)


@layer
def transposed_convolution(rng):
    w = weight(rng, pick(rng, 2, 3, 4), WIDTH, WIDTH)
    return lambda x: lax.conv_transpose(x, w, [2], "SAME")


@layer
def pooling(rng):
    first, combine = pick(rng, (-jnp.inf, lax.max), (0.0, lax.add), (jnp.inf, lax.min))
    sizes, strides = (1, pick(rng, 2, 3), 1), (1, pick(rng, 1, 2), 1)

    def pool(x):
        return lax.reduce_window(x, first, combine, sizes, strides, "SAME")

    return pick(
        rng, pool, lambda x: pool(x) / sizes[1], lambda x: pool(x) / pool(jnp.ones_like(x[:1, :, :1]))
    )


@layer
def scan(rng):
    w, u, reverse = weight(rng, WIDTH, WIDTH), weight(rng, WIDTH, WIDTH), pick(rng, False, True)
    adds_last = pick(rng, False, True)

    def step(state, row):
        state = jnp.tanh(row @ w + state @ u)
        return state, (state, row)

    def run(x):
        last, (states, rows) = lax.scan(step, x[:, 0], x.swapaxes(0, 1), reverse=reverse)
        return (states + (last if adds_last else rows)).swapaxes(0, 1)

    return run


@layer
def counted_loop(rng):
    """Its slices are at the counter, but may be clamped, or leave rows unwritten."""
    first, short, read, write = (
        pick(rng, 0, 0, 1),
        pick(rng, 0, 0, 1),
        pick(rng, 0, 0, -1, 1),
        pick(rng, 0, 0, 1),
    )

    def run(x):
        rows = x.swapaxes(0, 1)

        def step(i, out):
            return lax.dynamic_update_index_in_dim(
                out, jnp.sin(lax.dynamic_index_in_dim(rows, i + read)), i + write, 0
            )

        return lax.fori_loop(first, rows.shape[0] - short, step, rows / 2).swapaxes(0, 1)

    return run


@layer
def movement(rng):
    return pick(
        rng,
        lambda x: x[:, ::-1],
        lambda x: x[:, ::2],
        lambda x: x[:, ::-3],
        lambda x: jnp.concatenate([x[:, ::2, 1::2], x[::-1, ::2, ::2]], -1),
        lambda x: x[:, 2 * jnp.arange(x.shape[1]) - 3],
        lambda x: x + x[:, -1:],
        lambda x: jnp.roll(x, 1, 1),
        lambda x: jnp.pad(x, ((0, 0), (0, x.shape[1] % 3), (0, 0))),
        lambda x: jnp.concatenate([x[..., 3:], x[..., :3]], -1),
        lambda x: x.at[:, 0].add(x.max(1)),
        lambda x: jnp.sort(x, 1),
        lambda x: jax.image.resize(x, (x.shape[0], x.shape[1] + 3, WIDTH), "linear"),
        lambda x: jnp.tanh(x.cumsum(1)),
        lambda x: lax.cond(x.shape[1] + 0 * x.argmax() > 3, jnp.cos, jnp.negative, x),
    )


def test_program(seed):
    rng = np.random.default_rng(seed)
    steps = [pick(rng, *LAYERS)(rng) for _ in range(rng.integers(2, 6))]

    def function(x):
        for step in steps:
            x = step(x)
        return x + 1

    program = exported(function, [f"b, n, {WIDTH}"], ["f4"])
    for shape in rng.permutation([(1, 1), (2, 2), rng.integers(1, [4, 9]), rng.integers(1, [3, 40])]):
        x = rng.standard_normal((*shape, WIDTH)).astype(np.float32)
        assert_same(call_exported(program, [x]), jax.jit(function, compiler_options=UNOPTIMISED)(x), 1e-4)
