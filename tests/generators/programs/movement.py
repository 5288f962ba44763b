"""Layers that move elements, and the arithmetic on shapes that tells them how."""

import operator

from generators.programs.elementwise import combine
from generators.programs.writer import WIDTHS, is_open, least, lift, listed, product, replaced, require


def moved(w, x, expression, shape):
    return w.let(expression, shape, x.is_exact)


def reshaped(w, x, sizes, shape):
    """One size may be left for the op to work out, where no other can be zero."""
    axis = w.random.randrange(len(shape)) if shape else None
    if shape and w.chance(0.5) and least(product(replaced(shape, axis))):
        sizes = replaced(sizes, axis, -1)
    return moved(w, x, f"tf.reshape({x}, {listed(sizes)})", shape)


def merge_axes(w, x):
    require(x.rank >= 2)
    first = w.random.randrange(x.rank - 1)
    end = w.random.randint(first + 2, x.rank)
    shape = (*x.shape[:first], product(x.shape[first:end]), *x.shape[end:])
    if w.chance(0.3):
        whole = f"tf.shape({x})"
        sizes = (
            f"tf.concat([{whole}[:{first}], [tf.reduce_prod({whole}[{first}:{end}])], {whole}[{end}:]], 0)"
        )
        return moved(w, x, f"with_rank(tf.reshape({x}, {sizes}), {len(shape)})", shape)
    sizes = x.sizes()
    return reshaped(w, x, (*sizes[:first], " * ".join(sizes[first:end]), *sizes[end:]), shape)


def split_axis(w, x):
    axis, factor = w.axis(x), w.pick(2, 2, 3, 4, 8)
    if lift(lambda size: size % factor, x.shape[axis]) != lift(lambda _: 0, x.shape[axis]):
        require(is_open(x.shape[axis]))
        amounts = replaced(["[0, 0]"] * x.rank, axis, f"[0, -{x.size(axis)} % {factor}]")
        rounded = lift(lambda size: size + -size % factor, x.shape[axis])
        x = moved(w, x, f"tf.pad({x}, {listed(amounts)})", replaced(x.shape, axis, rounded))
    order = w.pick(slice(None), slice(None, None, -1))
    sizes = (f"{x.size(axis)} // {factor}", factor)[order]
    dims = (lift(lambda size: size // factor, x.shape[axis]), factor)[order]
    return reshaped(w, x, replaced(x.sizes(), axis, *sizes), replaced(x.shape, axis, *dims))


def reshape_like(w, x):
    """Reads the elements in another shape of the same size, which may look like a transposition."""
    other = w.partner(x, lambda other: product(other.shape) == product(x.shape))
    if other.shape != x.shape:
        return moved(w, x, f"with_rank(tf.reshape({x}, tf.shape({other})), {other.rank})", other.shape)
    order = w.random.sample(range(x.rank), x.rank)
    require(order)
    return reshaped(w, x, [x.size(axis) for axis in order], [x.shape[axis] for axis in order])


def expand_or_squeeze(w, x):
    if 1 in x.shape:
        axis = x.shape.index(1)
        return moved(w, x, f"tf.squeeze({x}, {w.spelt(axis, x.rank)})", replaced(x.shape, axis))
    axis = w.random.randint(0, x.rank)
    form = w.pick(f"tf.expand_dims({x}, {w.spelt(axis, x.rank + 1)})", f"{x}[{':, ' * axis}None]")
    return moved(w, x, form, (*x.shape[:axis], 1, *x.shape[axis:]))


def transposed(w, x, order):
    return moved(w, x, f"tf.transpose({x}, {list(order)})", [x.shape[axis] for axis in order])


def permute(w, x):
    require(x.rank >= 2)
    return transposed(w, x, w.random.sample(range(x.rank), x.rank))


def layer_between_permutes(w, x):
    require(x.rank >= 2)
    order = w.random.sample(range(x.rank), x.rank)
    y = w.layer(transposed(w, x, order))
    require(y.rank == x.rank)
    return transposed(w, y, [order.index(axis) for axis in range(x.rank)])


def strided_slice(w, x):
    require(x.rank)
    parts, shape = [], []
    chosen = {w.axis(x), w.axis(x)}
    for axis, dim in enumerate(x.shape):
        kind = w.pick("index", "range", "range", "turns", "half") if axis in chosen else "all"
        if kind == "index" and least(dim):
            parts.append(w.pick(0, -1, least(dim) - 1, f"turns % {x.size(axis)}"))
        elif kind == "turns":
            parts.append(w.pick(":turns + 1", "-turns - 1:"))
            shape.append(lift(lambda size, turns: min(size, turns + 1), dim, w.turns))
        elif kind == "half":
            parts.append(f"{x.size(axis)} // 2:")
            shape.append(lift(lambda size: size - size // 2, dim))
        elif kind == "range":
            bounds = (
                w.pick(None, None, 1, 2, -1, -3),
                w.pick(None, None, 1, 5, -1),
                w.pick(1, 1, 1, 2, -1, -2),
            )
            parts.append(":".join("" if bound is None else str(bound) for bound in bounds))
            shape.append(lift(lambda size, part=slice(*bounds): len(range(size)[part]), dim))
            require(shape[-1] != lift(lambda _: 0, dim) or w.chance(0.05))
        else:
            parts.append(":")
            shape.append(dim)
    if len(parts) > 1 and set(parts[:-1]) == {":"}:
        parts[:-1] = ["..."]
    return moved(w, x, f"{x}{listed(parts)}", shape)


def first_token(w, x):
    """As a classifier reads it."""
    require(x.rank >= 3 and least(x.shape[1]))
    return moved(w, x, f"{x}[:, {w.pick(0, -1)}]", replaced(x.shape, 1))


def plain_slice(w, x):
    axis = w.axis(x)
    require(least(x.shape[axis]))
    start, size = replaced([0] * x.rank, axis, 1), w.pick(-1, f"{x.size(axis)} - 1")
    shape = replaced(x.shape, axis, lift(lambda size: size - 1, x.shape[axis]))
    return moved(
        w, x, f"tf.slice({x}, {listed(start)}, {listed(replaced([-1] * x.rank, axis, size))})", shape
    )


def split(w, x):
    axis = w.axis(x)
    dim = x.shape[axis]
    require(not is_open(dim) and dim >= 2)
    if dim <= 4 and w.chance(0.5):
        call, shapes = f"tf.unstack({x}, {dim}, {axis})", [replaced(x.shape, axis)] * dim
    else:
        sizes = [dim // 2, dim - dim // 2]
        call = f"tf.split({x}, {w.pick(sizes, [-1, sizes[1]]) if dim % 2 else 2}, {w.spelt(axis, x.rank)})"
        shapes = [replaced(x.shape, axis, size) for size in sizes]
    name = w.name("parts")
    w.line(f"{name} = {call}")
    parts = [moved(w, x, f"{name}[{index}]", shape) for index, shape in enumerate(shapes)]
    w.values += parts
    return combine(w, *parts[:2]) if shapes[0] == shapes[1] and w.chance(0.5) else w.pick(*parts)


def concat(w, x):
    axis = w.axis(x)

    def fits(other):
        return other.rank == x.rank and replaced(other.shape, axis) == replaced(x.shape, axis)

    parts = [x]
    for _ in range(w.pick(1, 1, 2, 3)):
        parts.append(w.partner(x, fits) if w.chance(0.6) else w.layer(x))
    require(all(map(fits, parts)))
    w.random.shuffle(parts)
    total = lift(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    expression = f"tf.concat({listed(parts)}, {w.spelt(axis, x.rank)})"
    return w.let(expression, replaced(x.shape, axis, total), all(part.is_exact for part in parts))


def stack(w, x):
    parts, axis = [x, *(w.twin(x) for _ in range(w.pick(0, 1, 2)))], w.random.randint(0, x.rank)
    return w.let(f"tf.stack({listed(parts)}, {axis})", (*x.shape[:axis], len(parts), *x.shape[axis:]))


def pad(w, x):
    require(0 < x.rank <= 5)
    amounts = [[w.pick(0, 0, 1, 2), w.pick(0, 0, 1)] for _ in x.shape]
    how = w.pick("", "", ", constant_values=-1.5", ", 'REFLECT'", ", 'SYMMETRIC'")
    pairs = list(zip(x.shape, amounts, strict=True))
    require("'" not in how or all(least(dim) > max(pair) for dim, pair in pairs))
    shape = [lift(operator.add, dim, sum(pair)) for dim, pair in pairs]
    return moved(w, x, f"tf.pad({x}, {amounts}{how})", shape)


def repeat(w, x):
    axis, (times, count) = w.axis(x), w.pick((2, 2), (3, 3), ("turns", w.turns))
    if w.chance(0.5):
        shape = replaced(x.shape, axis, lift(operator.mul, x.shape[axis], count))
        return moved(w, x, f"tf.tile({x}, {listed(replaced([1] * x.rank, axis, times))})", shape)
    sizes = listed(replaced(x.sizes(), axis, times, x.size(axis)))
    shape = replaced(x.shape, axis, count, x.shape[axis])
    return moved(w, x, f"tf.broadcast_to(tf.expand_dims({x}, {axis}), {sizes})", shape)


def reverse_or_roll(w, x):
    axis = w.axis(x)
    form = w.pick(f"tf.reverse({x}, [{axis}])", f"tf.roll({x}, {w.pick(1, -2, 'turns')}, {axis})")
    return moved(w, x, form, x.shape)


def gather(w, x):
    axis = w.axis(x)
    dim, size = x.shape[axis], x.size(axis)
    choices = [(f"tf.range({size})[::-1]", [dim]), (f"tf.range({size}) // 2", [dim])]
    if least(dim):
        fixed = [w.random.randrange(least(dim)) for _ in range(3)]
        choices += [(fixed, [3]), (fixed[0], []), ([fixed], [1, 3]), (f"{size} - 1", [])]
        choices += [(f"ids % {size}", w.ids.shape), (f"tf.range(turns) % {size}", [w.turns])]
    indices, dims = w.pick(*choices)
    return moved(w, x, f"tf.gather({x}, {indices}, axis={axis})", replaced(x.shape, axis, *dims))


def gather_in_each_row(w, x):
    require(x.rank >= 2 and least(x.shape[1]))
    rows = f"tf.range({x.size(0)})"
    places = f"({rows} + turns) % {x.size(1)}"
    forms = f"tf.gather({x}, {places}, batch_dims=1)", f"tf.gather_nd({x}, tf.stack([{rows}, {places}], 1))"
    form = w.pick(*forms)
    # Stock's GatherNd refuses most empty tensors.
    return moved(w, x, form if least(product(x.shape)) else forms[0], replaced(x.shape, 1))


def compress(w, x):
    """Gives a size that depends on the data."""
    axis = w.axis(x)
    kept = f"tf.not_equal(tf.range({x.size(axis)}) % 3, turns)"
    count = lift(lambda size, turns: sum(i % 3 != turns for i in range(size)), x.shape[axis], w.turns)
    expression = f"tf.gather({x}, tf.where({kept})[:, 0], axis={axis})"
    return moved(w, x, expression, replaced(x.shape, axis, count))


def scatter(w, x):
    require(x.rank and least(product(x.shape)))
    if w.chance(0.5):
        segments = f"(tf.range({x.size(0)}) + turns) % 3"
        return w.let(f"tf.math.unsorted_segment_sum({x}, {segments}, 3)", replaced(x.shape, 0, 3))
    op = w.pick("update", "add")
    return w.let(f"tf.tensor_scatter_nd_{op}({x}, [[turns % {x.size(0)}]], {w.twin(x)}[-1:])", x.shape)


def embed(w, x):
    """Looks up the input `ids`, and adds it to `x` if that has its shape."""
    is_alike = x.shape[:-1] == w.ids.shape and not is_open(x.shape[-1])
    rows, width = w.pick(7, 50, 600), x.shape[-1] if is_alike else w.pick(*WIDTHS)
    found = w.let(f"tf.gather({w.weight(rows, width)}, ids % {rows})", (*w.ids.shape, width))
    return combine(w, x, found) if is_alike else found


def use_size(w, x):
    """Makes numbers of a size."""
    axis = w.axis(x)
    size, other = x.size(axis), w.pick(*w.values)
    second = other.size(w.axis(other))
    if w.chance(0.3):
        places = f"tf.cast(tf.range({size}), tf.float32)[:{', None' * (x.rank - 1 - axis)}]"
        return w.let(f"{x} + tf.sin({places})", x.shape)
    number = w.pick(
        f"tf.size({x})",
        f"tf.rank({x}) + {size}",
        f"tf.shape({x}, tf.int64)[{axis}] * 2",
        f"({size} - 7) // 2",
        f"({size} - {second}) % 5",
        f"({size} * {second} + 3) // ({second} + 1)",
        f"tf.minimum({size}, {second}) - tf.maximum({size} - 4, 2)",
        f"tf.truncatediv(3 - {size}, 2)",
        f"tf.reduce_sum(tf.shape({x}) * 2 - 1)",
        f"tf.equal({size}, {second})",
        f"tf.where({size} > 1, {size}, -1)",
    )
    wave = w.let(f"tf.cos(tf.cast({number}, tf.float32))", ())
    return w.let(w.pick(f"{x} * {wave}", f"{x} + tf.fill(tf.shape({x}), {wave})"), x.shape)


LAYERS = {
    merge_axes: 2,
    split_axis: 2,
    reshape_like: 2,
    expand_or_squeeze: 1,
    permute: 2,
    layer_between_permutes: 2,
    strided_slice: 3,
    first_token: 1,
    plain_slice: 1,
    split: 2,
    concat: 3,
    stack: 1,
    pad: 1,
    repeat: 1,
    reverse_or_roll: 1,
    gather: 2,
    gather_in_each_row: 1,
    compress: 1,
    scatter: 1,
    embed: 1,
    use_size: 2,
}
