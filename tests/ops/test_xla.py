"""The Xla* ops that older jax2tf wrote, against stock's XLA. "XlaCallModule" has tests/stablehlo."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.xla import xla_data_pb2 as messages

import pytfc
from pytfc import errors, ops
from support.plans import outline
from support.twins import assert_alike, normal


def op(name, *inputs, **attrs):
    snake = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]
    return getattr(gen_xla_ops, snake)(*inputs, **attrs)


def scalars(function, *dtypes):
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes or [tf.float32] * 2]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def numbers(kind, **fields):
    return getattr(messages, f"{kind}DimensionNumbers")(**fields).SerializeToString()


DOT = numbers(
    "Dot",
    lhs_contracting_dimensions=[1],
    rhs_contracting_dimensions=[2],
    lhs_batch_dimensions=[0],
    rhs_batch_dimensions=[1],
)
CONVOLUTION = numbers(
    "Convolution",
    input_feature_dimension=2,
    input_spatial_dimensions=[1],
    kernel_input_feature_dimension=1,
    kernel_output_feature_dimension=2,
    kernel_spatial_dimensions=[0],
    output_feature_dimension=1,
    output_spatial_dimensions=[2],
)
GATHER = numbers(
    "Gather", offset_dims=[0, 2], collapsed_slice_dims=[1], start_index_map=[2, 1], index_vector_dim=1
)
SCATTER = numbers(
    "Scatter",
    update_window_dims=[1],
    inserted_window_dims=[0],
    scatter_dims_to_operand_dims=[0],
    index_vector_dim=1,
)
X, FILTER = normal(2, 5, 4), normal(3, 2, 6)
WINDOW = [1, 2, 3], [1, 2, 1]
PADDING = [[0, 0], [1, 0], [1, 1]]


def dots(x):
    y = tf.transpose(x, [2, 0, 1])
    return (
        op("XlaDot", x, y, DOT, ""),
        op("XlaDotV2", x, y, DOT, "", tf.float32),
        op("XlaEinsum", x, x, "abc,adc->bd"),
    )


def convolutions(x):
    plain = op("XlaConv", x, FILTER, [2], [[1, 2]], [1], [1], 2, CONVOLUTION, "")
    return plain, op("XlaConvV2", x, FILTER, [1], [[0, -1]], [2], [2], 2, CONVOLUTION, "", tf.float32)


def indexing(x):
    gathered = op("XlaGather", x, [[0, 1], [3, 9], [-1, 2]], [2, 1, 2], GATHER, False)
    scattered = op("XlaScatter", x[0], [1, 7, 1], x[1, :3], scalars(lambda a, b: a * b), SCATTER, False)
    return gathered, scattered, op("XlaPad", x, 9.0, [0, -1, 2], [1, 0, 0], [0, 1, 2])


def reductions(x):
    def larger(a, i, b, j):
        return tf.where(a > b, a, b), tf.where(a > b, i, j)

    pairs = scalars(larger, *[tf.float32, tf.int32] * 2)
    return (
        op("XlaReduce", x, 0.0, [0, 2], scalars(lambda a, b: a + b)),
        op("XlaVariadicReduce", [x], [-np.inf], [1], scalars(lambda a, b: [tf.maximum(a, b)])),
        op("XlaVariadicReduceV2", [x, tf.cast(9 * x, tf.int32)], [-np.inf, 0], [1], pairs),
    )


def windows(x):
    add, ones = scalars(lambda a, b: a + b), [1, 1, 1]
    pooled = op(
        "XlaReduceWindow", x, -np.inf, *WINDOW, ones, ones, PADDING, scalars(lambda a, b: tf.maximum(a, b))
    )
    return pooled, op(
        "XlaSelectAndScatter", x, *WINDOW, PADDING, pooled, 0.0, scalars(lambda a, b: a >= b), add
    )


def sorts(x):
    falling = scalars(lambda a, b, c, d: a > b, *[tf.float32] * 4)
    return (
        op("XlaSort", x),
        [*op("XlaKeyValueSort", x, -x)],
        op("XlaVariadicSort", [tf.round(x), x], 1, falling, True),
    )


def bits(x):
    state = tf.constant([5, 6, 7], tf.uint64)
    drawn = [
        op("XlaRngBitGenerator", algorithm, state[: 4 - algorithm], [3, 3], tf.uint64) for algorithm in (1, 2)
    ]
    return [[*pair] for pair in drawn], op("XlaReducePrecision", x, 3, 4)


def decompositions(x):
    square = tf.matmul(x, x, transpose_a=True)
    values, vectors = op("XlaSelfAdjointEig", square, False, 100, 1e-7)
    singular, left, right = op("XlaSvd", square, 100, 1e-7, "")
    return values, abs(vectors), singular, abs(left), abs(right)


def flattened(function, **options):
    return tf.function(
        lambda x: [*map(tf.identity, tf.nest.flatten(function(x)))], autograph=False, **options
    )


def on_ours(function):
    traced = flattened(function).get_concrete_function(tf.TensorSpec(X.shape)).graph
    session = pytfc.Session(pytfc.Graph.from_graph_def(traced.as_graph_def().SerializeToString()))
    return session.run([y.name for y in traced.outputs], {traced.inputs[0].name: X})


@pytest.mark.parametrize(
    "function",
    [dots, convolutions, indexing, reductions, windows, sorts, bits, decompositions],
)
def test_in_a_graph(function):
    assert_alike(on_ours(function), [y.numpy() for y in flattened(function, jit_compile=True)(X)], 1e-4)


def test_they_become_the_instructions_of_tensorflow_s_ops():
    def layers(x):
        ones, larger = [1, 1, 1], scalars(lambda a, b: tf.maximum(a, b))
        x = op("XlaDynamicSlice", x, [0, 9, 0], [2, 4, 4])
        x = op("XlaReduceWindow", x, -np.inf, [1, 2, 1], ones, ones, ones, [[0, 0], [1, 0], [0, 0]], larger)
        x = op("XlaPad", x, 0.0, [0, 1, 0], [0, 1, 0], [0, 0, 0])
        x = op("XlaConvV2", x, FILTER, [2], [[0, 0]], [1], [1], 2, CONVOLUTION, "", tf.float32, 1)
        return op("XlaDotV2", tf.nn.relu(x), FILTER, DOT, "", tf.float32)

    traced = flattened(layers).get_concrete_function(tf.TensorSpec(X.shape)).graph
    session = pytfc.Session(pytfc.Graph.from_graph_def(traced.as_graph_def().SerializeToString()))
    plan = session.plan(traced.outputs[0].name, {traced.inputs[0].name: X})
    assert outline(plan) == "pool conv{relu} contract"
    assert_alike(on_ours(layers), [y.numpy() for y in flattened(layers, jit_compile=True)(X)], 1e-4)


def test_control_flow():
    """Stock 2.21 cannot compile these, nor those of the next test."""

    def traced(function):
        return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(X.shape))

    def control(x):
        branches = traced(lambda y: [y + 1]), traced(lambda y: [-y])
        chosen = [op("XlaIf", x[0, 0, 0] < limit, [x], *branches, [tf.float32]) for limit in (100, -100)]
        return chosen, op(
            "XlaWhile", [0 * x + 1], traced(lambda y: y[0, 0, 0] < 100), traced(lambda y: [2 * y])
        )

    assert_alike(on_ours(control), [X + 1, -X, np.full_like(X, 128)], 0)


def test_annotations():
    def annotate(x):
        size = op("XlaSetBound", tf.cast(x[0, 0, 0] < 100, tf.int32) + 2, 5)
        sized = op("XlaSetDynamicDimensionSize", x, 1, size), op("XlaRemoveDynamicDimensionSize", x, 0)
        kept = op("XlaSharding", x), op("XlaOptimizationBarrier", [x, 2 * x])
        return sized, kept, op("XlaReplicaId"), [*op("XlaBroadcastHelper", x, x[0, :, 0], [1])]

    assert_alike(on_ours(annotate), [X[:, :3], X, X, X, 2 * X, np.int32(0), X, X[:1, :, :1]], 0)


def test_eagerly_with_changing_parameters():
    for length in range(3, 12):
        x, stride = normal(2, length, 4), 1 + length % 3
        ours = ops.XlaConv(x, FILTER, [stride], [[1, 0]], [1], [1], 2, CONVOLUTION, "").numpy()
        padded = np.pad(x, [(0, 0), (1, 0), (0, 0)])
        halves = [
            tf.nn.conv1d(padded[..., 2 * i : 2 * i + 2], FILTER[..., 3 * i : 3 * i + 3], stride, "VALID")
            for i in (0, 1)
        ]
        assert_alike(ours, np.concatenate(halves, -1).swapaxes(1, 2), 1e-5)


def test_mistakes_are_named():
    with pytest.raises(errors.InvalidArgumentError, match="do not fit an operand of shape"):
        ops.XlaDot(X[0], X[0], DOT, "")
    with pytest.raises(errors.InvalidArgumentError, match="malformed"):
        ops.XlaDot(X, X, b"\xff", "")
    with pytest.raises(errors.InvalidArgumentError, match="does not fit in axis 2"):
        ops.XlaGather(X, [[0, 1]], [2, 1, 5], GATHER, False)
    with pytest.raises(errors.InvalidArgumentError, match="takes more than the 2 elements"):
        ops.XlaPad(X, 0.0, [-3, 0, 0], [0, 0, 0], [0, 0, 0])
