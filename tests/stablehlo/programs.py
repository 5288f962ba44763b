"""Small JAX programs. Each has its inputs' shapes, in which b and n are open, and perhaps their types."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg as scipy_linalg
import numpy as np
from jax import lax

NHWC = "NHWC", "HWIO", "NHWC"
EDGES = np.array([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan], np.float32)
INTEGERS = np.array([0, 1, -1, 2, -7, 31, 32, 33, 2**31 - 1, -(2**31)], np.int32)


def convolve(strides, padding, **options):
    options.setdefault("dimension_numbers", NHWC)
    return lambda x, w: lax.conv_general_dilated(x, w, strides, padding, **options)


def pool(first, combine, sizes, strides, padding, **dilations):
    return lambda x: lax.reduce_window(x, first, combine, sizes, strides, padding, **dilations)


def with_gradient(function):
    return lambda *inputs: jax.value_and_grad(lambda given: jnp.sin(function(*given)).sum())(inputs)


def recurrent(xs, weights):
    def step(state, x):
        state = jnp.tanh(jnp.concatenate([state, x], -1) @ weights) * jax.nn.sigmoid(state)
        return state, 2 * state

    return [lax.scan(step, jnp.ones(xs.shape[1:]), xs, reverse=reverse) for reverse in (False, True)]


def nested_loops(x):
    def inner(i, y):
        return lax.cond(y.sum() > 0, lambda: y - x * i, lambda: lax.fori_loop(0, i, lambda _, z: z + x, y))

    return lax.while_loop(lambda s: s[0] < x.shape[0], lambda s: (s[0] + 1, inner(s[0], s[1])), (0, x))


def scatters(x, rows, updates):
    at = x.at[rows]
    first = x.at[rows[0]].set(updates[0])
    return first, at.add(updates), at.mul(updates), at.max(updates), at.apply(jnp.cos), x.at[:, rows].min(0.0)


def float8(x):
    small = [(30 * x).astype(t) for t in (jnp.float8_e4m3fn, jnp.float8_e5m2)]
    return [lax.add(y, np.arange(3).astype(y.dtype)[None]).astype("f4") for y in small]


def integer_edges(x):
    a, b = (INTEGERS + 0 * x.sum())[:, None], INTEGERS[None]
    a, b = jnp.broadcast_arrays(a, b)
    binary = lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.max
    unary = lax.population_count, lax.sign, lax.abs, lax.neg
    narrow = [f(a.astype(t), b.astype(t)) for f in binary for t in ("i1", "u2", "i4")]
    return narrow, [f(a) for f in unary], a ^ b, ~a


def float_edges(x):
    x = jnp.where(x[0] < 100, EDGES, 0)
    rounded = lax.round(x), jnp.rint(x), lax.sign(x), lax.cbrt(x), lax.reduce_precision(x, 5, 2)
    casts = [x.astype(t) for t in ("i1", "u1", "i4", "u4", "?")]
    bits = [lax.bitcast_convert_type(jnp.nan_to_num(y), "i4") >> 8 for y in rounded]
    return bits, casts, jnp.isnan(rounded[2]), jnp.argsort(x), lax.top_k(x, 13)[1], x.argmax(), x.argmin()


def size_arithmetic(x):
    b, n = x.shape
    sizes = [n // 2, (b - n) // 3, (b - n) % 3, (b * n) // (b + 1), jax.core.max_dim(b, n)]
    return [jnp.asarray(size) for size in sizes], x[:, : n // 2], x[:, 1::2], x.reshape(n, b), x[::-1, -1]


def random_bits(x):
    state = jnp.arange(4, dtype="u4") + x.sum().astype("u4")
    algorithms = lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX
    shapes = x.shape, (3, 5, 3), (3, 4), ()
    cases = [*zip(shapes, ("u4", "u1", "u2", "u4"), strict=True)]
    return [lax.rng_bit_generator(state, *case, algorithm) for algorithm in algorithms for case in cases]


def sampling(x):
    keys = jax.random.split(jax.random.key(x.shape[0]), 3)
    draws = jax.random.normal(keys[0], x.shape), jax.random.categorical(keys[1], x)
    return *draws, jax.random.permutation(keys[2], 9)


def positive(a):
    return a @ a.mT.conj() + 4 * jnp.eye(a.shape[-1])


def decompositions(a):
    u, s, vh = jnp.linalg.svd(a[:, :3], full_matrices=False)
    values, vectors = jnp.linalg.eigh(positive(a))
    rebuilt = u * s[:, None] @ vh, vectors * values[:, None] @ vectors.mT.conj()
    return (
        s,
        values,
        rebuilt,
        jnp.linalg.svdvals(a),
        jnp.linalg.qr(a[..., :3], "complete"),
        lax.linalg.lu(a[:, :3]),
    )


def solvers(a):
    p = positive(a)
    triangles = [
        lax.linalg.triangular_solve(p, a, left_side=left, lower=not left, transpose_a=flips, conjugate_a=left)
        for left in (False, True)
        for flips in (False, True)
    ]
    return (
        triangles,
        jnp.linalg.cholesky(p),
        jnp.linalg.cholesky(-p).real,
        jnp.linalg.inv(p),
        jnp.linalg.slogdet(p),
    )


def general_eigenvalues(a):
    values, vectors = jnp.linalg.eig(a)
    form, basis = scipy_linalg.schur(a, "complex" if jnp.iscomplexobj(a) else "real")
    residual = abs(a @ vectors - vectors * values[:, None]).max() < 1e-4
    diagonals = a[0, 0].at[0].set(0), a[0, 1] + 9, a[0, 2].at[-1].set(0)
    reduced = scipy_linalg.hessenberg(a), lax.linalg.tridiagonal(positive(a))
    rebuilt = basis @ form @ basis.mT.conj()
    return jnp.sort(abs(values)), residual, rebuilt, reduced, lax.linalg.tridiagonal_solve(*diagonals, a[0])


def spectra(x):
    half = jnp.fft.rfft2(x)
    return (
        half,
        jnp.fft.irfft2(half),
        jnp.fft.fft(x),
        jnp.fft.ifftn(x[:1], axes=(1, 2)),
        jnp.fft.irfft(half, 7),
    )


def complex_numbers(x, y):
    z = lax.complex(x, y)
    return abs(z), jnp.exp(z) / z, jnp.sign(z), jnp.maximum(z, z.conj()), jnp.sort(z), z.astype(bool), z @ z.T


def pairs_by_larger(a, b):
    return tuple(jnp.where(a[0] >= b[0], x, y) for x, y in zip(a, b, strict=True))


PROGRAMS = {
    "activations": (
        lambda x: [
            f(x) for f in (jax.nn.gelu, jax.nn.silu, jax.nn.elu, jax.nn.relu6, jax.nn.softplus, lax.erf)
        ],
        ["b, n"],
    ),
    "exact_gelu": (lambda x: (jax.nn.gelu(4 * x, approximate=False), lax.erfc(3 * x)), ["b, 9*n"]),
    "special": (lambda x: [f(jnp.tanh(x)) for f in (jnp.arcsin, lax.erf_inv, jnp.tan, jnp.sinh)], ["b, 3"]),
    "norms": (
        lambda x: (jax.nn.softmax(x), jax.nn.log_softmax(x, 0), jax.nn.standardize(x), x.var(0)),
        ["b, n"],
    ),
    "attention": (
        lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        ["b, n, 4, 8", "b, n, 2, 8", "b, n, 2, 8"],
    ),
    "dots": (
        lambda x, y: (jnp.einsum("bij,jbk->kbi", x, y), x @ y[:, 0, 0], jnp.vdot(x, x)),
        ["b, n, 3", "3, b, 2"],
    ),
    "integer_dots": (
        lambda x, y: (lax.dot(x, y, preferred_element_type="i4"), x @ y, (x > 0) @ (y > 0)),
        ["b, n", "n, 3"],
        "i1",
    ),
    "same_convolution": (with_gradient(convolve((2, 1), "SAME")), ["b, 7, 6, 3", "3, 2, 3, 4"]),
    "open_convolution": (convolve((2, 2), "SAME"), ["b, n, 6, 3", "3, 3, 3, 4"]),
    "depthwise": (
        with_gradient(convolve((1, 1), "SAME", feature_group_count=4)),
        ["b, 5, 5, 4", "3, 3, 1, 8"],
    ),
    "channels_first": (
        convolve(
            (1, 2), ((-1, 2), (0, 3)), rhs_dilation=(2, 1), dimension_numbers=None, feature_group_count=2
        ),
        ["b, 4, 7, n", "6, 2, 2, 3"],
    ),
    "transposed": (lambda x, w: lax.conv_transpose(x, w, (2, 3), "SAME"), ["b, n, 4, 3", "3, 4, 3, 5"]),
    "transposed_1d": (lambda x, w: lax.conv_transpose(x, w, (2,), "VALID"), ["b, n, 3", "4, 3, 5"]),
    "volumes": (convolve((1, 2, 1), "SAME", dimension_numbers=None), ["b, 2, 3, 4, n", "3, 2, 2, 3, 2"]),
    "four_axes": (
        convolve((1,) * 4, "SAME", dimension_numbers=None),
        ["b, 2, 3, 2, 2, n", "3, 2, 2, 2, 1, 2"],
    ),
    "integer_convolution": (
        convolve(
            (2, 1), ((1, 1), (0, 2)), lhs_dilation=(1, 2), feature_group_count=2, preferred_element_type="i4"
        ),
        ["b, 5, n, 4", "2, 2, 2, 6"],
        "i1",
    ),
    "max_pool": (with_gradient(pool(-jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")), ["b, 6, 5, 2"]),
    "open_pool": (pool(-jnp.inf, lax.max, (1, 3, 1), (1, 2, 1), "SAME"), ["b, n, 2"]),
    "sum_pool": (with_gradient(pool(0.0, lax.add, (1, 1, 2, 3), (1, 1, 1, 2), "SAME")), ["b, 2, 5, 6"]),
    "dilated_window": (
        pool(
            jnp.inf, lax.min, (2, 3), (1, 2), ((1, 0), (2, 2)), base_dilation=(2, 1), window_dilation=(1, 2)
        ),
        ["b, 7"],
    ),
    "any_window": (pool(-jnp.inf, jnp.logaddexp, (1, 2), (1, 1), "SAME"), ["b, n"]),
    "paired_window": (
        lambda x, y: lax.reduce_window((x, y), (-jnp.inf, 0.0), pairs_by_larger, (1, 3), (1, 2), "VALID"),
        ["b, 8", "b, 8"],
    ),
    "running": (
        lambda x: (x.cumsum(1), lax.cumprod(x, 0), lax.cummax(x, 1, reverse=True), lax.cumlogsumexp(x, 1)),
        ["b, n"],
    ),
    "reductions": (
        lambda x: (x.argmax(1), x.argmin(), x.prod((0, 2)), (x > 0).any(1), (x > -1).all(), x[:, :0].sum(1)),
        ["b, n, 3"],
    ),
    "bit_reductions": (lambda x: (lax.reduce(x, 0, lax.bitwise_xor, [1]), x.max(0), x.sum()), ["b, n"], "i4"),
    "sorts": (
        lambda x: (jnp.sort(x, 0), jnp.argsort(x, descending=True), lax.sort((x.round(), -x, x), num_keys=2)),
        ["b, 3*n"],
    ),
    "top_k": (lambda x: (lax.top_k(x, 2), lax.top_k(x, x.shape[1] - 1), lax.approx_min_k(x, 2)), ["b, n+2"]),
    "gathers": (
        lambda x, i: (x[i], x[:, i], x[i, :, i], jnp.take(x, i, 2), jnp.take_along_axis(x[:, 0], i, 1)),
        ["b, n, 3", "b, 2"],
        "f4 i4",
    ),
    "scatters": (scatters, ["n, 3", "b", "b, 3"], "f4 i4 f4"),
    "float8": (float8, ["b, 3"]),
    "batched_scatter": (jax.vmap(lambda x, i, y: x.at[i].add(y)), ["b, n, 2", "b, 3", "b, 3, 2"], "f4 i4 f4"),
    "slices": (
        lambda x, i: (
            lax.dynamic_slice(x, i, (1, 2)),
            lax.dynamic_update_slice(x, x[:, :2] + 1, i),
            jnp.roll(x, i[0], 1),
        ),
        ["b, n+2", "2"],
        "f4 i4",
    ),
    "pads": (
        lambda x: (
            lax.pad(x, 7.0, ((1, -1, 2), (-1, 3, 1))),
            jnp.pad(x, (0, x.shape[0])),
            jnp.pad(x, 1, "edge"),
        ),
        ["b, n"],
    ),
    "movement": (
        lambda x: (
            jnp.tile(x, (2, 3)),
            jnp.tril(x),
            jnp.stack([x, -x], 1),
            jnp.eye(*x.shape),
            jnp.repeat(x, 2, 0),
        ),
        ["b, n"],
    ),
    "resize": (
        lambda x: [jax.image.resize(x, (x.shape[0], 7), way) for way in ("nearest", "linear")],
        ["b, n"],
    ),
    "scan": (recurrent, ["n, b, 3", "6, 3"]),
    "scan_gradient": (with_gradient(lambda xs, w: recurrent(xs, w)[0][1]), ["n, b, 3", "6, 3"]),
    "nested_loops": (nested_loops, ["b, n"]),
    "switch": (
        lambda x, i: lax.switch(i, [jnp.sin, lambda y: y * i, jnp.zeros_like], x),
        ["b, n", ""],
        "f4 i4",
    ),
    "integer_edges": (integer_edges, ["2"], "i4"),
    "float_edges": (float_edges, ["2"]),
    "halves": (
        lambda x: [(x.astype(t) * 2).max(1).astype("f4") for t in ("f2", jnp.bfloat16, jnp.int4)],
        ["b, n"],
    ),
    "size_arithmetic": (size_arithmetic, ["b, n+1"]),
    "random_bits": (random_bits, ["b, n"], "i4"),
    "sampling": (sampling, ["b, n"]),
    "spectra": (spectra, ["b, 4, 6"]),
    "complex_numbers": (complex_numbers, ["b, n", "b, n"]),
}
for function in decompositions, solvers, general_eigenvalues:
    PROGRAMS[function.__name__] = function, ["b, 4, 4"]
    PROGRAMS[f"complex_{function.__name__}"] = function, ["b, 4, 4"], "c8"


def describe(name):
    """The function, and its inputs' shapes and types."""
    function, shapes, *listed = PROGRAMS[name]
    dtypes = listed[0].split() if listed else ["f4"]
    return function, shapes, [np.dtype(dtype) for dtype in dtypes * (len(shapes) // len(dtypes))]


def random_input(rng, shape, dtype, sizes):
    dims = eval(f"[{shape}]", {}, sizes)
    if dtype.kind == "i":
        return rng.integers(-4, 6, dims).astype(dtype)
    return (rng.standard_normal(dims) + (dtype.kind == "c" and 1j * rng.standard_normal(dims))).astype(dtype)
