"""Export the models that models.py times, with random weights, and convert them for the other engines.

python benchmarks/zoo.py FOLDER NAME...
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx.convert
import tf2onnx.handler
from keras import applications, layers
from tensorflow.python.framework import convert_to_constants

Layer = Callable[[Any], Any]


def stacked(shape: tuple[int, ...], *parts: Layer, dtype: str = "float32") -> Any:
    first = last = keras.Input(shape, dtype=dtype)
    for part in parts:
        last = part(last)
    return keras.Model(first, last)


def classifier(family: Callable[..., Any], side: int = 224) -> Any:
    return family(weights=None, input_shape=(side, side, 3), classifier_activation=None)


def encoder(width: int, heads: int, depth: int) -> Layer:
    def encode(x: Any) -> Any:
        for _ in range(depth):
            attended = layers.MultiHeadAttention(heads, width // heads)(x, x)
            x = layers.LayerNormalization()(attended + x)
            widened = layers.Dense(4 * width, activation="gelu")(x)
            x = layers.LayerNormalization()(layers.Dense(width)(widened) + x)
        return x

    return encode


def hourglass(x: Any, widths: tuple[int, ...] = (16, 32, 64)) -> Any:
    if not widths:
        return x
    fine = layers.Conv2D(widths[0], 3, padding="same", activation="relu")(x)
    coarse = hourglass(layers.MaxPool2D()(fine), widths[1:])
    joined = layers.concatenate([layers.Conv2DTranspose(widths[0], 3, 2, padding="same")(coarse), fine])
    return layers.Conv2D(widths[0], 3, padding="same", activation="leaky_relu")(joined)


def recurrent(cell: Layer) -> Any:
    return stacked((100,), layers.Embedding(10_000, 64), cell, layers.Dense(5), dtype="int32")


def causal() -> Any:
    rates = 1, 2, 4, 8, 16, 32
    return stacked(
        (2000, 8),
        *(layers.Conv1D(48, 3, padding="causal", dilation_rate=rate, activation="tanh") for rate in rates),
    )


MODELS: dict[str, Callable[[], Any]] = {
    "mlp": lambda: stacked(
        (40,), *(layers.Dense(units, activation="relu") for units in (128, 64, 32)), layers.Dense(4)
    ),
    "mobilenet_v2": lambda: classifier(applications.MobileNetV2),
    "resnet50": lambda: classifier(applications.ResNet50),
    "efficientnet_b0": lambda: classifier(applications.EfficientNetB0),
    "unet": lambda: stacked(
        (128, 128, 3), hourglass, layers.Conv2D(2, 1), layers.UpSampling2D(interpolation="bilinear")
    ),
    "lstm": lambda: recurrent(layers.Bidirectional(layers.LSTM(128))),
    "transformer": lambda: stacked((128,), layers.Embedding(30_000, 256), encoder(256, 4, 4), dtype="int32"),
    "mobilenet_v3": lambda: classifier(applications.MobileNetV3Small),
    "densenet121": lambda: classifier(applications.DenseNet121),
    "inception_v3": lambda: classifier(applications.InceptionV3, 171),
    "xception": lambda: classifier(applications.Xception, 171),
    "vision_transformer": lambda: stacked(
        (224, 224, 3), layers.Conv2D(192, 16, 16), layers.Reshape((-1, 192)), encoder(192, 3, 6)
    ),
    "gru": lambda: recurrent(layers.GRU(192)),
    "causal_convolution": causal,
}


def sample(model: Any, batch: int) -> Any:
    shape, generator = (batch, *model.input_shape[1:]), np.random.default_rng(batch)
    if model.input.dtype == "int32":
        return generator.integers(0, 10_000, shape, np.int32)
    return generator.uniform(0, 255 if len(shape) == 4 else 1, shape).astype(np.float32)


def calibrate(model: Any) -> None:
    """Gives each batch norm the statistics of one batch, so that values stay in a trained model's range."""
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0
    if norms:
        model(sample(model, 6), training=True)


def erfc_from_erf(_: Any, /, graph: Any, node: Any, **unused: Any) -> None:
    one = graph.make_const(node.name + "_one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [*one.output, *erf.output])


# ONNX lacks the Erfc of Keras's GELU.
tf2onnx.handler.tf_op("Erfc")(type("Erfc", (), {"version_9": classmethod(erfc_from_erf)}))


def convert(model: Any, example: Any, folder: Path) -> None:
    """An engine whose converter fails is left out for that model."""
    traced = tf.function(model).get_concrete_function(tf.TensorSpec(example.shape, example.dtype))
    frozen = convert_to_constants.convert_variables_to_constants_v2(traced, lower_control_flow=False)
    names = {"input_names": [frozen.inputs[0].name], "output_names": [frozen.outputs[0].name]}
    tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(), opset=18, output_path=str(folder / "model.onnx"), **names
    )
    try:
        flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
    except Exception as error:  # Its exception classes are private.
        print(f"LiteRT cannot convert {folder.name}: {str(error)[:80]}", file=sys.stderr)
    else:
        (folder / "model.tflite").write_bytes(flatbuffer)


def export(folder: Path) -> None:
    """The folder's name is a model's, perhaps followed by "@" and a batch size."""
    name, _, batch = folder.name.partition("@")
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    calibrate(model)
    example = sample(model, int(batch or 1))
    model.export(str(folder), verbose=False)
    np.save(folder / "input.npy", example)
    convert(model, example, folder)
    meta_graph = tf.compat.v1.saved_model.load(tf.compat.v1.Session(graph=tf.Graph()), ["serve"], str(folder))
    signature = meta_graph.signature_def["serving_default"]
    ports = [port.name for side in (signature.inputs, signature.outputs) for port in side.values()]
    (folder / "ports.json").write_text(json.dumps(ports))


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        export(Path(sys.argv[1], argument))
