"""Writes models of many kinds with stock TensorFlow, each with inputs and with the results that stock gives.

Usage: stock_models.py FOLDER. Each FOLDER/NAME has `model` or `model.pb`, and `runs.pickle`.
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
MAKERS = {}


def maker(function):
    MAKERS[function.__name__] = function
    return function


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def record(folder, runs):
    """Each run is the inputs of a call and its outputs, by key."""
    plain = [(inputs, {key: np.asarray(value) for key, value in outputs.items()}) for inputs, outputs in runs]
    (folder / "runs.pickle").write_bytes(pickle.dumps(plain))


def record_saved_model(folder, calls):
    loaded = tf.saved_model.load(folder / "model")
    serve = loaded.signatures["serving_default"]
    record(
        folder, [(call, serve(**{key: tf.constant(value) for key, value in call.items()})) for call in calls]
    )


def export_keras(folder, net, *batches):
    norms = [layer for layer in net._flatten_layers() if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:  # Without real statistics, the output of a deep random net ignores its input.
        net(np.concatenate([*batches, batches[0][::-1] / 2]), training=True)
    net.export(str(folder / "model"), verbose=False)
    record_saved_model(folder, [{net.inputs[0].name: batch} for batch in batches])


def sequential(folder, shape, stack, *batches, dtype="float32"):
    net = keras.Sequential([keras.Input(shape, dtype=dtype, name="x"), *stack])
    export_keras(folder, net, *(batches or [normal(size, *shape) for size in (3, 1)]))


@maker
def mobilenet_v3(folder):
    image = keras.Input((64, 64, 3), name="x")
    net = keras.applications.MobileNetV3Small(
        input_tensor=image, alpha=0.5, weights=None, classes=20, classifier_activation=None
    )
    export_keras(folder, net, *(128 + 60 * normal(size, 64, 64, 3) for size in (4, 1)))


@maker
def image_layers(folder):
    stack = [
        layers.Conv2D(8, 3, padding="same", dilation_rate=2, activation="swish"),
        layers.BatchNormalization(),
        layers.SeparableConv2D(12, 3, depth_multiplier=2, activation="gelu"),
        layers.AveragePooling2D(3, 2, "same"),
        layers.DepthwiseConv2D(3, dilation_rate=2, padding="same", activation="elu"),
        layers.GroupNormalization(3),
        layers.Conv2DTranspose(6, 3, 2, "same", activation="mish"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Cropping2D(((1, 2), (0, 3))),
        layers.PReLU("glorot_uniform", shared_axes=[1, 2]),
        layers.MaxPooling2D(),
        layers.ZeroPadding2D(),
        layers.GlobalAveragePooling2D(),
        layers.Dense(5, "softmax"),
    ]
    sequential(folder, (17, 14, 3), stack)


@maker
def causal_convolutions(folder):
    activations = {1: "tanh", 2: "selu", 4: "softplus", 8: "hard_sigmoid"}
    stack = [
        layers.Conv1D(6, 3, padding="causal", dilation_rate=n, activation=a) for n, a in activations.items()
    ]
    sequential(folder, (None, 2), [*stack, layers.AveragePooling1D(2)], normal(2, 50, 2), normal(1, 7, 2))


@maker
def recurrent(folder):
    stack = [
        layers.Embedding(50, 8, mask_zero=True),
        layers.Bidirectional(layers.LSTM(7, return_sequences=True)),
        layers.GRU(9, return_sequences=True),
        layers.SimpleRNN(4),
    ]
    batches = [np.array(tokens, np.int32) for tokens in ([[4, 9, 1, 0, 0], [7, 7, 2, 49, 3]], [[5, 6]])]
    sequential(folder, (None,), stack, *batches, dtype="int32")


@maker
def attention(folder):
    tokens = keras.Input((None,), dtype="int64", name="tokens")
    x = layers.Embedding(40, 16)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x, use_causal_mask=True))
    x = x + layers.GroupQueryAttention(4, 4, 2)(x, x)
    x = layers.RMSNormalization()(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))
    net = keras.Model(tokens, {"mixed": layers.AdditiveAttention()([x, x]), "first": x[:, 0]})
    export_keras(folder, net, RANDOM.integers(0, 40, (2, 11)), RANDOM.integers(0, 40, (1, 3)))


@maker
def text_vectorization(folder):
    words = layers.TextVectorization(output_sequence_length=5, standardize=None)
    words.adapt(["the cat sat", "a dog sat on the mat"])
    stack = [words, layers.Embedding(10, 4), layers.GlobalMaxPooling1D()]
    sequential(folder, (), stack, np.array([b"the dog sat down", b""], object), dtype="string")


@maker
def module_with_state_and_control_flow(folder):
    (folder / "words.txt").write_text("zero\none\ntwo\n")
    module = tf.Module()
    module.calls = tf.Variable(0)
    by_line = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(
        str(folder / "words.txt"), tf.string, by_line.WHOLE_LINE, tf.int64, by_line.LINE_NUMBER
    )
    module.table = tf.lookup.StaticHashTable(initializer, -1)

    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)])
    def serve(x, words):
        kept = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
        for value in x:
            if value > 0:
                kept = kept.write(kept.size(), value)
        scaled = tf.switch_case(module.calls.assign_add(1) % 2, [lambda: x * 2, lambda: tf.cumsum(x)])
        return {"kept": kept.stack(), "scaled": scaled, "ids": module.table.lookup(words)}

    tf.saved_model.save(module, folder / "model", serve)
    (folder / "words.txt").unlink()
    record_saved_model(
        folder, [{"x": normal(n), "words": np.array([b"two", b"six"], object)} for n in (6, 6, 6, 0)]
    )


def version_1_graph():
    """Reference variables, one of them in slices, and loops of Enter, Switch and Merge."""
    x = v1.placeholder(tf.float32, [None, 4], name="x")
    weights = v1.get_variable("weights", [4, 4], use_resource=False, partitioner=v1.fixed_size_partitioner(2))
    gain = v1.placeholder_with_default(2.0, [], name="gain")
    states = tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(weights, state) + row), x)
    y = tf.cond(tf.reduce_sum(x) > 0, lambda: states * gain, lambda: -states)
    return x, tf.identity(y, name="y")


def export_version_1(folder, save):
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, y = version_1_graph()
        assert "Merge" in {operation.type for operation in graph.get_operations()}
        session.run(v1.global_variables_initializer())
        save(session, x, y)
        record(
            folder,
            [
                ({"x": rows}, {"y": session.run(y, {x: rows})})
                for rows in (normal(5, 4) + 1, normal(2, 4) - 1)
            ],
        )
    v1.enable_control_flow_v2()


@tf.custom_gradient
def rounded(x, scale):
    """Its gradient closes over an argument and an inner value, and has none for the scale."""
    slope = tf.split(tf.sigmoid(tf.concat([-x, x], 0)), 2)[1]
    return tf.round(x * scale) / scale, lambda dy: (dy * slope * scale, None)


class CustomGradients(tf.Module):
    def __init__(self):
        self.weights = [tf.Variable(normal(4)) for _ in range(5)]

    @tf.function
    def inner(self, x):
        return rounded(x * self.weights[0], 2.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x")])
    def serve(self, x):
        _, a, b, c, d = self.weights
        scale = tf.reduce_max(tf.abs(x))

        @tf.custom_gradient
        def with_a_variable(x):
            return x * a, lambda dy, variables: (dy * a, [3 * tf.reduce_sum(dy * x, 0)])

        def step(value):
            return [rounded(value * c, scale)]

        return {
            "called": tf.nn.silu(with_a_variable(self.inner(x))),
            "branch": tf.cond(scale > 0, lambda: rounded(x * b, scale), lambda: x),
            "loop": tf.while_loop(lambda _: True, step, [x], maximum_iterations=2)[0],
            "passed": tf.grad_pass_through(tf.sign)(x * d),
        }


@maker
def custom_gradients(folder):
    module = CustomGradients()
    tf.saved_model.save(module, folder / "model", signatures=module.serve)
    x = tf.constant(normal(6, 4))
    record_saved_model(folder, [{"x": x.numpy()}])
    # Eagerly, since stock fails on the branch in a graph.
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = sum(tf.reduce_sum(tf.sin(value)) for value in module.serve.python_function(x).values())
    np.savez(folder / "gradients.npz", *tape.gradient(loss, [x, *module.weights]))


@maker
def sparse_custom_gradient(folder):
    module = tf.Module()
    module.table = tf.Variable([1.0, 2.0, 4.0])

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int32, name="x")])
    def serve(x):
        @tf.custom_gradient
        def look_up(table, other):
            def backward(dy):
                return tf.IndexedSlices(10 * dy, x, tf.shape(table)), tf.IndexedSlices(
                    100 * dy[:1], x[:1] - 1
                )

            return tf.gather(table + other, x), backward

        return look_up(module.table.read_value(), module.table + 0)

    tf.saved_model.save(module, folder / "model", signatures=serve)
    record_saved_model(folder, [{"x": np.int32([2, 0])}])


@maker
def unsaved_custom_gradient(folder):
    module = tf.Module()
    module.serve = tf.function(lambda x: rounded(x, 2.0), input_signature=[tf.TensorSpec([4], name="x")])
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder / "model", signatures=module.serve, options=options)
    record_saved_model(folder, [{"x": 3 * normal(4)}])


@maker
def version_1_saved_model(folder):
    export_version_1(
        folder,
        lambda session, x, y: v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, {"y": y}),
    )


@maker
def version_1_frozen_graph(folder):
    def freeze(session, x, y):
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        (folder / "model.pb").write_bytes(frozen.SerializeToString())

    export_version_1(folder, freeze)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for name, make in MAKERS.items():
        Path(sys.argv[1], name).mkdir()
        make(Path(sys.argv[1], name))
