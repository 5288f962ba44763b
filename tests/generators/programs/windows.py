"""Convolutions, pools and the other layers of images."""

import operator

from generators.programs.elementwise import epilogue
from generators.programs.networks import batch_norm, project
from generators.programs.writer import WIDTHS, least, lift, listed, most, product, replaced, require

CHANNELS = WIDTHS[:-2]
MOST_MULTIPLICATIONS = 200_000_000


def window(w, x, taps, strides, rate=1):
    """Pads by the op's attr or by a Pad. Gives the input, that attr, and the result's middle dims."""
    reaches = [(count - 1) * rate for count in taps]
    dims, way = x.shape[1:-1], w.pick("SAME", "SAME", "VALID", "Pad")
    require(all(map(least, dims)))
    if way == "SAME":
        return x, way, [lift(lambda n, s: -(-n // s), *pair) for pair in zip(dims, strides, strict=True)]
    if way == "Pad":
        amounts = [[before := w.pick(reach // 2, reach // 2, 0, reach), reach - before] for reach in reaches]
        dims = [lift(operator.add, *pair) for pair in zip(dims, reaches, strict=True)]
        x = w.let(f"tf.pad({x}, {[[0, 0], *amounts, [0, 0]]})", (x.shape[0], *dims, x.shape[-1]))
    require(all(least(dim) > reach for dim, reach in zip(dims, reaches, strict=True)))
    axes = zip(dims, reaches, strides, strict=True)
    return x, "VALID", [lift(lambda n, reach, stride: (n - reach - 1) // stride + 1, *axis) for axis in axes]


def finish(w, x):
    return batch_norm(w, x) if w.chance(0.25) else epilogue(w, x)


def convolution(w, x, taps=None, width=None):
    require(3 <= x.rank <= 5)
    count, inputs, width = x.rank - 2, x.width(), width or w.pick(x.width(), w.pick(*CHANNELS))
    taps = (
        [taps or w.pick(1, 1, 2, 3, 3, 3, 5)] * count if w.chance(0.85) else w.random.choices([1, 3], k=count)
    )
    stride, rate = w.pick((1, 1), (1, 1), (1, 1), (2, 1), (1, 2 if count < 3 else 1))
    groups = 2 if count == 2 and inputs % 2 == width % 2 == 0 and rate == 1 and w.chance(0.1) else 1
    x, padding, dims = window(w, x, taps, [stride] * count, rate)
    fan_in = product([*taps, inputs // groups])
    require(most(product([x.shape[0], *dims, width, fan_in])) <= MOST_MULTIPLICATIONS)
    kernel = w.weight(*taps, inputs // groups, width, scale=fan_in**-0.5)
    strides, rates = ([1, *[number] * count, 1] for number in (stride, rate))
    call = f"tf.nn.conv{count}d({x}, {kernel}, {strides}, '{padding}', dilations={rates})"
    if rate > 1 and least(x.shape[0]) and w.chance(0.5):
        call = f"dilate_by_batches({x}, {kernel}, {rate}, '{padding}')"
    return finish(w, w.let(call, (x.shape[0], *dims, width)))


def depthwise(w, x):
    require(x.rank == 4)
    taps, times, stride = w.pick(1, 2, 3, 3, 3, 5, 7), w.pick(1, 1, 1, 2), w.pick(1, 1, 2)
    kernel = w.weight(taps, taps, x.width(), times, scale=1 / taps)
    x, padding, dims = window(w, x, [taps] * 2, [stride] * 2)
    call = f"tf.nn.depthwise_conv2d({x}, {kernel}, {[1, stride, stride, 1]}, '{padding}')"
    return finish(w, w.let(call, (x.shape[0], *dims, x.width() * times)))


def bottleneck(w, x):
    require(x.rank == 4)
    wide = convolution(w, x, w.pick(1, 1, 3), w.pick(33, 64, 96))
    return convolution(w, depthwise(w, wide), 1, w.pick(x.width(), 24))


def pool(w, x):
    require(x.rank in (3, 4) and x.width())
    op, taps, stride = w.pick("max", "max", "avg"), w.pick(2, 3), w.pick(1, 2, 2)
    w.takes_nan &= op != "max"
    x, padding, dims = window(w, x, [taps] * (x.rank - 2), [stride] * (x.rank - 2))
    call = f"tf.nn.{op}_pool{x.rank - 2}d({x}, {taps}, {stride}, '{padding}')"
    return w.let(call, (x.shape[0], *dims, x.width()))


def fractional_pool(w, x):
    require(x.rank == 4 and least(x.shape[0]) and min(map(least, x.shape[1:3])) >= 2)
    op, flags = w.pick("max", "avg"), f"{w.chance(0.5)}, {w.chance(0.5)}"
    w.takes_nan &= op != "max"
    dims = [lift(lambda n: n * 2 // 3, dim) for dim in x.shape[1:3]]
    call = f"tf.nn.fractional_{op}_pool({x}, [1, 1.5, 1.5, 1], {flags}, seed={w.count + 1})[0]"
    return w.let(call, (x.shape[0], *dims, x.width()))


def squeeze_and_excite(w, x):
    require(x.rank == 4 and least(product(x.shape[1:3])))
    means = w.let(f"tf.reduce_mean({x}, [1, 2], keepdims=True)", (x.shape[0], 1, 1, x.width()))
    return w.let(f"{x} * tf.sigmoid({project(w, means, x.width())})", x.shape)


def upsample(w, x):
    require(x.rank == 4 and least(product(x.shape[1:])))
    way, inputs = w.pick("transposed", "transposed", "nearest", "bilinear", "shuffle"), x.width()
    doubled = [f"{x.size(axis)} * 2" for axis in (1, 2)]
    shape = (x.shape[0], *(lift(operator.mul, dim, 2) for dim in x.shape[1:3]), inputs)
    if way == "shuffle":
        require(inputs % 4 == 0)
        return w.let(f"tf.nn.depth_to_space({x}, 2)", replaced(shape, -1, inputs // 4))
    if way != "transposed":
        return w.let(f"tf.image.resize({x}, {listed(doubled)}, '{way}')", shape)
    taps, width = w.pick(2, 3, 4), w.pick(3, 8, 24)
    kernel = w.weight(taps, taps, width, inputs, scale=inputs**-0.5)
    call = f"tf.nn.conv2d_transpose({x}, {kernel}, {listed([x.size(0), *doubled, width])}, 2)"
    return finish(w, w.let(call, replaced(shape, -1, width)))


LAYERS = {
    convolution: 10,
    depthwise: 10,
    bottleneck: 10,
    pool: 4,
    fractional_pool: 6,
    squeeze_and_excite: 4,
    upsample: 5,
}
