"""What the tests of convolution and pooling share."""

import numpy as np

from support.values import rng


def pick(*choices):
    return choices[rng.integers(len(choices))]


def spatial(*values):
    """A list with an entry for each axis of channels-last images."""
    return [1, *values, 1]


def slid_sides(sides, taps, padding, strides, dilations=None, explicit_paddings=None):
    """The sides of the output. The last three are lists for all axes, as the attrs are."""
    result = []
    for axis, (side, count) in enumerate(zip(sides, taps, strict=True), 1):
        reach = 0 if padding == "SAME" else (count - 1) * (dilations[axis] if dilations else 1)
        border = sum(explicit_paddings[2 * axis : 2 * axis + 2]) if explicit_paddings else 0
        result.append(-(-(side + border - reach) // strides[axis]))
    return result


def channels_first(images):
    return np.moveaxis(images, -1, 1)


def channels_first_attrs(attrs, rank):
    moved = {"data_format": "NCHW" if rank == 4 else "NCDHW"}
    for name in attrs.keys() & {"ksize", "strides", "dilations", "explicit_paddings"}:
        rows = np.reshape(attrs[name], (rank, -1))
        moved[name] = rows[[0, -1, *range(1, rank - 1)]].ravel().tolist()
    return attrs | moved
