"""A SavedModel with a variable of each kind and a signature for each layer, written without stock."""

import pytfc
from generators.layers import CHANNELS, LAYERS, SHAPES
from pytfc import ops

FLOAT, V2_CHECKPOINTS = 1, 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def entry(number, key, value):
    return field(number, field(1, key) + field(2, value))


def signature_def(x, y):
    def info(tensor):
        unknown_rank = field(3, 1)
        return field(1, tensor.name) + field(2, FLOAT) + field(3, unknown_rank)

    return entry(1, "x", info(x)) + entry(2, "y", info(y))


def write_model(folder, weights):
    """`weights` has the first value for each key of SHAPES."""
    (folder / "variables").mkdir(parents=True)
    names, whole = list(SHAPES), [""] * len(SHAPES)
    with pytfc.Graph() as graph, pytfc.Session(graph) as session:
        prefix = ops.Placeholder(dtype=pytfc.string, shape=[])
        restored = ops.RestoreV2(prefix, names, whole, dtypes=[pytfc.float32] * len(names))
        for value, shape in zip(restored, SHAPES.values(), strict=True):
            value.set_shape(shape)
        variables = {
            name: pytfc.Variable(value, name=name) for name, value in zip(names, restored, strict=True)
        }
        with graph.control_dependencies([variable.initializer for variable in variables.values()]):
            restore = ops.NoOp()
        save = ops.SaveV2(prefix, names, whole, list(variables.values()))
        with graph.control_dependencies([save]):
            saved = ops.Identity(prefix)
        x = ops.Placeholder(dtype=pytfc.float32, shape=[None, None, None, CHANNELS])
        results = {key: layer.ours(x, variables[layer.weight]) for key, layer in LAYERS.items()}

        saver = (
            field(1, prefix.name) + field(2, saved.name) + field(3, restore.name) + field(7, V2_CHECKPOINTS)
        )
        meta_graph = field(1, field(4, "serve")) + field(2, graph.to_graph_def()) + field(3, saver)
        meta_graph += b"".join(entry(5, key, signature_def(x, y)) for key, y in results.items())
        (folder / "saved_model.pb").write_bytes(field(1, 1) + field(2, meta_graph))
        first_values = dict(zip(save.inputs[3:], (weights[name] for name in names), strict=True))
        session.run(save, {prefix: str(folder / "variables/variables"), **first_values})
