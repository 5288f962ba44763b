"""Layers of elementwise ops, masks and reductions. Each takes the writer and a value, and gives a value."""

from generators.programs.writer import broadcast, is_open, least, listed, replaced, require

ACTIVATIONS = (
    "tf.nn.relu({x})",
    "tf.nn.relu({x})",
    "tf.nn.relu6({x})",
    "tf.nn.leaky_relu({x}, 0.1)",
    "tf.nn.elu({x})",
    "tf.nn.selu({x})",
    "tf.nn.softplus({x})",
    "tf.tanh({x})",
    "tf.sigmoid({x})",
    "{x} * tf.sigmoid({x})",
    "tf.sigmoid(1.702 * {x}) * {x}",
    "{x} * tf.nn.relu6({x} + 3.0) / 6.0",
    "tf.nn.relu6({x} + 3.0) * (1 / 6)",
    "{x} * tf.tanh(tf.nn.softplus({x}))",
    "tf.nn.gelu({x})",
    "tf.nn.gelu({x}, approximate=True)",
    "0.5 * {x} * (1.0 + tf.math.erf({x} / 2**0.5))",
    "{x} * (0.5 * (1.0 + tf.tanh(0.7978845608 * ({x} + 0.044715 * {x} * {x} * {x}))))",
    "tf.clip_by_value({x}, -1.0, 2.0)",
    # These only look like a GELU and a hard swish.
    "0.5 * {x} * (1.0 + tf.math.erf({x} / 1.5))",
    "{x} * tf.nn.relu6({x} + 2.0) / 6.0",
)
UNARY = (
    *ACTIVATIONS,
    "-{x}",
    "tf.abs({x})",
    "tf.square({x})",
    "tf.sin({x})",
    "tf.cos({x})",
    "tf.atan({x})",
    "tf.math.erf({x})",
    "tf.nn.softsign({x})",
    "tf.exp(-tf.abs({x}))",
    "tf.math.expm1(tf.tanh({x}))",
    "tf.math.log1p(tf.abs({x}))",
    "tf.math.log({x} * {x} + 0.5)",
    "tf.sqrt(tf.abs({x}) + 0.1)",
    "tf.math.rsqrt(tf.square({x}) + 1.0)",
    "tf.math.reciprocal(tf.abs({x}) + 1.0)",
    "tf.pow({x}, 2.0)",
    "tf.pow(tf.abs({x}) + 0.5, 0.75)",
    "{x} * 1.0",
    "{x} * 0.0",
    "{x} + 0.0",
    "1.0 - {x}",
    "{x} / 3.0",
    "{x} - {x}",
    "tf.identity({x})",
    "tf.stop_gradient({x})",
    "tf.zeros_like({x}) - {x}",
    "tf.ones_like({x}) * {x}",
    "tf.cast(tf.tanh(tf.cast({x}, tf.float64)), tf.float32)",
)
BINARY = (
    "{x} + {y}",
    "{x} + {y}",
    "{x} - {y}",
    "{x} * {y}",
    "{x} * tf.sigmoid({y})",
    "{x} / (tf.abs({y}) + 1.0)",
    "tf.maximum({x}, {y})",
    "tf.minimum({x}, {y})",
    "tf.math.squared_difference({x}, {y})",
)
# These jump, so they are for values whose bits are the same everywhere.
STEPS = (
    "tf.floor({x} * 2.0)",
    "tf.math.ceil({x})",
    "tf.round({x})",
    "tf.sign({x})",
    "tf.cast({x} > 0.25, tf.float32)",
    "tf.cast(tf.cast({x}, tf.float16), tf.float32)",
    "tf.cast(tf.cast({x}, tf.bfloat16), tf.float32)",
    "tf.cast(tf.cast({x} * 4.0, tf.int32) // 3, tf.float32)",
    "tf.cast(tf.cast({x} * 4.0, tf.int64) % 3 - 1, tf.float32)",
    "tf.cast(tf.maximum(tf.cast({x} * 4.0, tf.int32) * turns, -2), tf.float32)",
    "tf.cast(tf.cast({x}, tf.bool), tf.float32)",
)


def apply(w, form, x):
    return w.let(form.format(x=x), x.shape)


def unary(w, x):
    for _ in range(w.pick(1, 1, 2, 3, 6)):
        x = apply(w, w.pick(*UNARY), x)
    return x


def combine(w, x, y):
    x, y = w.pick((x, y), (y, x))
    return w.let(w.pick(*BINARY).format(x=x, y=y), broadcast(x.shape, y.shape))


def binary(w, x):
    return combine(w, x, w.partner(x, lambda other: broadcast(x.shape, other.shape)))


def with_weight(w, x):
    shape = [1 if is_open(dim) or w.chance(0.4) else dim for dim in x.shape]
    shape = shape[w.random.randint(0, x.rank) :] if w.chance(0.9) else [w.pick(1, 2), *shape]
    return combine(w, x, w.let(f"tf.identity({w.weight(*shape)})", shape))


def add_many(w, x):
    return w.let(f"tf.add_n({listed([x, *(w.twin(x) for _ in range(w.pick(1, 2, 4)))])})", x.shape)


def epilogue(w, x):
    """What follows a product or a convolution, in any order."""
    for _ in range(w.pick(0, 1, 2, 2, 3, 4)):
        stage = w.pick("bias", "bias_add", "scale", "divide", "residual", "activation", "activation")
        if stage == "activation":
            x = apply(w, w.pick(*ACTIVATIONS), x)
        elif stage == "bias_add" and x.rank >= 2 and not is_open(x.shape[-1]):
            x = w.let(f"tf.nn.bias_add({x}, {w.weight(x.shape[-1])})", x.shape)
        elif stage == "divide":
            x = w.let(f"{x} / {w.channels(x, is_positive=True)}", x.shape)
        else:
            other = w.twin(x) if stage == "residual" else w.channels(x)
            op = "multiply" if stage == "scale" else w.pick("add", "add", "subtract")
            x = w.let(f"tf.{op}({w.pick(f'{x}, {other}', f'{other}, {x}')})", x.shape)
    return x


def step(w, x):
    require(x.is_exact)
    w.takes_nan = False
    return w.let(w.pick(*STEPS).format(x=x), x.shape, is_exact=True)


def mask_for(w, x):
    """Booleans that broadcast to the shape of `x`."""
    source = w.partner(x, lambda other: other.is_exact and broadcast(x.shape, other.shape) == x.shape)
    if source.is_exact and w.chance(0.7):
        form = w.pick("{x} > 0.0", "{x} <= -0.5", "({x} > -1.0) & ~({x} >= 1.0)", "tf.not_equal({x}, 0.0)")
        return w.let(form.format(x=source), source.shape, is_exact=True)
    if not x.rank or w.chance(0.2):
        return w.let("turns > 1", (), is_exact=True)
    axis = w.axis(x)
    form = w.pick("tf.range({n}) < turns", "tf.equal(tf.range({n}) % 2, 0)", "tf.range({n}) >= {n} // 2")
    places = form.format(n=x.size(axis))
    ones = (1,) * (x.rank - 1 - axis)
    return w.let(f"({places})[:{', None' * len(ones)}]", (x.shape[axis], *ones), is_exact=True)


def select(w, x):
    mask, other = mask_for(w, x), w.pick(w.twin(x), w.channels(x), 0.0)
    forms = [
        f"tf.where({mask}, {x}, {other})",
        f"tf.where({mask}, {other}, {x})",
        f"{x} * tf.cast({mask}, tf.float32)",
    ]
    return w.let(w.pick(*forms), x.shape)


def reduced(w, x, keeps_dims):
    axes = sorted({w.axis(x) for _ in range(w.pick(1, 1, 1, 2, 4))})
    op = w.pick("sum", "mean", "mean", "max", "min", "prod", "logsumexp")
    # The others give infinities or NaN for no elements.
    require(op in ("sum", "prod") or all(least(x.shape[axis]) for axis in axes) or w.chance(0.05))
    source = f"tf.tanh({x})" if op == "prod" else x
    shape = [1 if a in axes else dim for a, dim in enumerate(x.shape) if keeps_dims or a not in axes]
    spelt = [w.spelt(axis, x.rank) for axis in axes]
    is_exact = x.is_exact and op in ("max", "min")
    return w.let(f"tf.reduce_{op}({source}, {spelt}, keepdims={keeps_dims})", shape, is_exact)


def reduce(w, x):
    return reduced(w, x, w.chance(0.5))


def reduce_and_broadcast(w, x):
    return combine(w, x, reduced(w, x, keeps_dims=True))


def cumulate(w, x):
    flags = f"exclusive={w.chance(0.3)}, reverse={w.chance(0.3)}"
    return w.let(f"tf.cumsum({x}, {w.spelt(w.axis(x), x.rank)}, {flags})", x.shape)


def softmax(w, x):
    axis = w.axis(x)
    if w.chance(0.7):
        return w.let(f"tf.nn.{w.pick('softmax', 'softmax', 'log_softmax')}({x}, {axis})", x.shape)
    powers = w.let(f"tf.exp({x} - tf.reduce_max({x}, {axis}, keepdims=True))", x.shape)
    return w.let(f"{powers} / tf.reduce_sum({powers}, {axis}, keepdims=True)", x.shape)


def rank_elements(w, x):
    require(x.is_exact and x.rank and least(x.shape[-1]))
    w.takes_nan = False
    if w.chance(0.5):
        count = w.random.randint(1, min(least(x.shape[-1]), 4))
        return w.let(f"tf.math.top_k({x}, {count}).values", replaced(x.shape, -1, count), is_exact=True)
    best = f"tf.{w.pick('argmax', 'argmin')}({x}, -1)"
    return w.let(f"tf.one_hot({best}, {x.size(-1)})", x.shape, is_exact=True)


# Each layer, and how often it is drawn.
LAYERS = {
    unary: 4,
    binary: 5,
    with_weight: 2,
    add_many: 1,
    epilogue: 2,
    step: 2,
    select: 2,
    reduce: 2,
    reduce_and_broadcast: 2,
    cumulate: 1,
    softmax: 2,
    rank_elements: 1,
}
