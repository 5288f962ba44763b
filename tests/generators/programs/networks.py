"""Products, norms and attention, in the spellings that exporters give them."""

from generators.programs.elementwise import ACTIVATIONS, apply, epilogue
from generators.programs.movement import reshaped, transposed
from generators.programs.writer import WIDTHS, broadcast, is_open, least, listed, product, replaced, require


def project(w, x, width):
    inputs, way = x.width(), w.pick("matmul", "flat", "flat", "einsum", "tensordot")
    shape, is_flipped = replaced(x.shape, -1, width), w.chance(0.25) and way != "tensordot"
    kernel = w.weight(*((width, inputs) if is_flipped else (inputs, width)), scale=inputs**-0.5)
    if way == "tensordot":
        return w.let(f"with_rank(tf.tensordot({x}, {kernel}, [[{x.rank - 1}], [0]]), {x.rank})", shape)
    if way == "einsum":
        axes = w.pick("abcde"[: x.rank - 1], "...")
        return w.let(f"tf.einsum('{axes}i,{'oi' if is_flipped else 'io'}->{axes}o', {x}, {kernel})", shape)
    flag = ", transpose_b=True" * is_flipped
    if way == "matmul" and x.rank >= 2:
        return w.let(f"tf.matmul({x}, {kernel}{flag})", shape)
    rows = w.let(f"tf.matmul(tf.reshape({x}, [-1, {inputs}]), {kernel}{flag})", (product(shape[:-1]), width))
    rows = epilogue(w, rows) if w.chance(0.2) else rows
    return reshaped(w, rows, replaced(x.sizes(), -1, width), shape)


def dense(w, x):
    return epilogue(w, project(w, x, w.pick(x.width(), w.pick(*WIDTHS))))


def half_weights(w, x):
    """Weights of a half type, which may also be multiplied in that type. Their sums are whole and exact."""
    require(x.rank >= 2)
    inputs, dtype = 144, w.pick("tf.float16", "tf.bfloat16")
    x = project(w, x, inputs)
    kernel = f"tf.cast(tf.round({w.weight(inputs, 128)}), {dtype})"
    result = f"{x} @ tf.cast({kernel}, tf.float32)"
    if w.chance(0.5):
        result += (
            f" + tf.cast(tf.nn.relu(tf.fill([1, {inputs}], tf.cast(one, {dtype})) @ {kernel}), tf.float32)"
        )
    return epilogue(w, w.let(f"({result}) / 12", replaced(x.shape, -1, 128)))


def sparse_dense(w, x):
    inputs, width, count = x.width(), w.pick(*WIDTHS), product(x.shape[:-1])
    require(least(count))
    kernel = w.weight(width, inputs, scale=inputs**-0.5)
    rows = w.let(f"by_sparse_matrix(tf.reshape({x}, [-1, {inputs}]), {kernel})", (count, width))
    return epilogue(w, reshaped(w, rows, replaced(x.sizes(), -1, width), replaced(x.shape, -1, width)))


def feed_forward(w, x):
    width = w.pick(*WIDTHS)
    hidden = apply(w, w.pick(*ACTIVATIONS), project(w, x, width))
    if w.chance(0.5):
        hidden = w.let(f"{hidden} * {project(w, x, width)}", hidden.shape)
    return w.let(f"{x} + {epilogue(w, project(w, hidden, x.width()))}", x.shape)


def product_of_values(w, x):
    require(x.rank >= 2)
    flips = w.chance(0.5), w.chance(0.5)
    rows, inner = x.shape[-2:][:: -1 if flips[0] else 1]

    def fits(y):
        return (
            y.rank >= 2
            and y.shape[-2 + flips[1]] == inner
            and broadcast(x.shape[:-2], y.shape[:-2]) is not None
        )

    y = w.partner(x, fits)
    require(fits(y))
    shape = (*broadcast(x.shape[:-2], y.shape[:-2]), rows, y.shape[-1 - flips[1]])
    call = f"tf.matmul({x}, {y}, transpose_a={flips[0]}, transpose_b={flips[1]})"
    return epilogue(w, w.let(f"{call} * 0.125", shape))


def einsum(w, x):
    """Any contraction with a weight, or with a value of the same shape."""
    require(1 <= x.rank <= 4)
    dims = dict(zip("abcd", x.shape, strict=False))
    left = "".join(dims)
    if w.chance(0.6):
        known = [letter for letter in left if not is_open(dims[letter]) and w.chance(0.7)]
        dims |= {"o": w.pick(2, 8, 16), "p": w.pick(1, 4)}
        right = [*known, *w.pick("o", "op")]
        w.random.shuffle(right)
        other = w.weight(*(dims[letter] for letter in right), scale=0.25)
    else:
        dims["o"] = dims[renamed := w.pick(*left)]
        right, other = left.replace(renamed, "o"), w.twin(x)
    shared = [letter for letter in left if letter in right]
    kept = [letter for letter in sorted({*left, *right}) if letter not in shared or w.chance(0.3)]
    w.random.shuffle(kept)
    equation = f"{left},{''.join(right)}->{''.join(kept)}"
    return epilogue(w, w.let(f"tf.einsum('{equation}', {x}, {other})", [dims[letter] for letter in kept]))


def layer_norm(w, x):
    axes = w.pick([-1], [-1], [x.rank - 1], sorted({w.axis(x), w.axis(x)}))
    require(all(least(x.shape[axis]) for axis in axes))
    kept = [1 if axis in axes or axis - x.rank in axes else dim for axis, dim in enumerate(x.shape)]
    epsilon, gamma, beta = w.pick(1e-3, 1e-5, 1e-6), w.channels(x), w.channels(x)

    def mean(expression):
        return w.let(f"tf.reduce_mean({expression}, {axes}, keepdims=True)", kept)

    way = w.pick("keras", "centred", "moments", "rms", "rms", "l2")
    if way == "l2":
        return w.let(f"tf.math.l2_normalize({x}, {axes})", x.shape)
    if way == "rms":
        squares = mean(w.pick(f"tf.square({x})", f"{x} * {x}", f"tf.pow({x}, 2.0)"))
        scaled = w.pick(
            f"{x} * tf.math.rsqrt({squares} + {epsilon})", f"{x} / tf.sqrt({squares} + {epsilon})"
        )
        return w.let(f"{scaled} * {gamma}", x.shape)
    centre = mean(x)
    if way == "centred":
        centred = w.let(f"{x} - {centre}", x.shape)
        variance = mean(f"tf.square({centred})")
        return w.let(f"{centred} / tf.sqrt({variance} + {epsilon}) * {gamma} + {beta}", x.shape)
    variance = mean(f"tf.math.squared_difference({x}, tf.stop_gradient({centre}))")
    if way == "moments":
        return w.let(f"({x} - {centre}) * tf.math.rsqrt({variance} + {epsilon}) * {gamma} + {beta}", x.shape)
    return w.let(f"tf.nn.batch_normalization({x}, {centre}, {variance}, {beta}, {gamma}, {epsilon})", x.shape)


def batch_norm(w, x):
    width = x.width()
    gamma, beta, mean, variance = (*(w.weight(width) for _ in range(3)), w.weight(width, is_positive=True))
    if x.rank == 4 and w.chance(0.7):
        arguments = f"{x}, {gamma}, {beta}, {mean}, {variance}, is_training=False"
        return epilogue(w, w.let(f"tf.compat.v1.nn.fused_batch_norm({arguments})[0]", x.shape))
    return w.let(f"tf.nn.batch_normalization({x}, {mean}, {variance}, {beta}, {gamma}, 1e-3)", x.shape)


def split_heads(w, x, heads, depth):
    """Gives [batch, heads, steps, depth]."""
    y = project(w, x, heads * depth)
    if w.chance(0.5):
        y = w.let(f"{y} + {w.weight(heads * depth)}", y.shape)
    y = reshaped(w, y, (*x.sizes()[:2], heads, depth), (*x.shape[:2], heads, depth))
    return transposed(w, y, [0, 2, 1, 3])


def rotate(w, x):
    half = x.shape[-1] // 2
    angles = f"tf.cast(tf.range({x.size(2)}), tf.float32)[:, None] * {w.weight(2 * half, scale=0.1)}"
    angles = w.let(angles, x.shape[2:])
    turned = w.let(f"tf.concat([-{x}[..., {half}:], {x}[..., :{half}]], -1)", x.shape)
    return w.let(f"{x} * tf.cos({angles}) + {turned} * tf.sin({angles})", x.shape)


def share_heads(w, x, times):
    batch, heads, *rest = x.sizes()
    tiled = f"tf.tile({x}[:, :, None], [1, 1, {times}, 1, 1])"
    sizes = listed([batch, int(heads) * times, *rest])
    return w.let(f"tf.reshape({tiled}, {sizes})", replaced(x.shape, 1, x.shape[1] * times))


def masked(w, scores, queries, keys):
    """Some rows are masked whole, for which each spelling has an answer of its own."""
    batch, rows, columns = queries.size(0), queries.size(2), keys.size(2)
    allowed = w.pick(
        f"tf.range({rows})[:, None] >= tf.range({columns})",
        f"tf.range({rows})[:, None] + {columns} - {rows} >= tf.range({columns})",
        f"tf.linalg.band_part(tf.ones([{rows}, {columns}]), -1, 0) > 0.0",
        f"tf.abs(tf.range({rows})[:, None] - tf.range({columns})) <= 2",
        f"tf.sequence_mask({columns} - tf.range({batch}) * turns, {columns})[:, None, None]",
        f"tf.range({columns}) >= turns",
        f"(tf.range({rows}) < turns)[:, None]",
        "(ids > 300)[:, None, None]" if (queries.shape[0], keys.shape[2]) == w.ids.shape else "turns > 0",
    )
    allowed = w.let(allowed, (), is_exact=True)
    form = w.pick(
        f"{scores} + (1.0 - tf.cast({allowed}, tf.float32)) * -1e9",
        f"{scores} - 1e30 * tf.cast(~{allowed}, tf.float32)",
        f"{scores} + tf.where({allowed}, 0.0, tf.float32.min)",
        f"tf.where({allowed}, {scores}, {w.pick('-1e4', '-1e9', 'tf.float32.min', '-np.inf')})",
        f"tf.where(~{allowed}, -1e9, {scores})",
        f"{scores} + tf.cast({allowed}, tf.float32) * {w.weight(queries.shape[1], 1, 1)}",
    )
    return w.let(form, scores.shape)


def attention(w, x):
    require(x.rank == 3)
    memory = (
        x if w.chance(0.6) else w.partner(x, lambda y: y.rank == 3 and y.shape[0] == x.shape[0] and y.width())
    )
    groups, times, depth = w.pick(1, 2, 3), w.pick(1, 1, 1, 2), w.pick(2, 4, 8, 16, 20, 32)
    heads, value_depth = groups * times, w.pick(depth, depth, 5)
    queries = split_heads(w, x, heads, depth)
    keys, values = split_heads(w, memory, groups, depth), split_heads(w, memory, groups, value_depth)
    if w.chance(0.2):
        queries, keys = rotate(w, queries), rotate(w, keys)
    if times > 1 and (groups > 1 or w.chance(0.5)):
        keys, values = share_heads(w, keys, times), share_heads(w, values, times)
    scaling, scale = w.pick("queries", "scores", "divide", "none"), round(depth**-0.5, 4)
    if scaling == "queries":
        queries = w.let(f"{queries} * {scale}", queries.shape)
    forms = [
        f"tf.matmul({queries}, {keys}, transpose_b=True)",
        f"{queries} @ tf.transpose({keys}, [0, 1, 3, 2])",
    ]
    forms += [f"tf.einsum('bhqd,bhkd->bhqk', {queries}, {keys})"] * (keys.shape[1] == heads)
    factor = {"scores": f" * {scale}", "divide": f" / {round(depth**0.5, 4)}"}.get(scaling, "")
    scores = w.let(w.pick(*forms) + factor, (*queries.shape[:3], keys.shape[2]))
    for _ in range(w.pick(0, 1, 1, 1, 2)):
        scores = masked(w, scores, queries, keys)
    shares = w.let(f"tf.nn.softmax({scores})", scores.shape)
    w.values += [shares] if w.chance(0.1) else []
    shape = (*x.shape[:2], heads, value_depth)
    if values.shape[1] == heads and w.chance(0.3):
        mixed = w.let(f"tf.einsum('bhqk,bhkd->bqhd', {shares}, {values})", shape)
    else:
        mixed = w.let(f"tf.transpose({shares} @ {values}, [0, 2, 1, 3])", shape)
    width = heads * value_depth
    joined = reshaped(w, mixed, (*x.sizes()[:2], width), (*x.shape[:2], width))
    return epilogue(w, project(w, joined, x.width())) if w.chance(0.7) else joined


LAYERS = {
    dense: 7,
    feed_forward: 2,
    half_weights: 2,
    sparse_dense: 1,
    product_of_values: 3,
    einsum: 2,
    layer_norm: 4,
    batch_norm: 2,
    attention: 16,
}
