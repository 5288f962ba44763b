"""Converting a model to the forms in which ONNX Runtime, OpenVINO and LiteRT run it best."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx.convert
import tf2onnx.handler
import tf_keras
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from onnxruntime.transformers import optimizer
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

OPSET = 18
LARGE_MATRIX = 1 << 19  # Elements.


def traced(serve: Callable[..., Any], specs: list[Any]) -> Any:
    return tf.function(
        lambda *inputs: tf.nest.flatten(serve(*inputs)), autograph=False
    ).get_concrete_function(*specs)


def frozen(serve: Callable[..., Any], specs: list[Any]) -> Any:
    return convert_variables_to_constants_v2(traced(serve, specs), lower_control_flow=False)


# TensorFlow spells GELU with Erfc, which ONNX lacks, and the engines fuse only PyTorch's spelling. So the
# graph that is converted has a lone Erfc in place of each exact GELU, and this writes that spelling for it.
@tf2onnx.handler.tf_op("Erfc")
class Gelu:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        def constant(value: float) -> Any:
            return graph.make_const(f"{node.name}/{value}", np.array(value, np.float32)).output[0]

        def apply(op: str, *inputs: Any) -> Any:
            return graph.make_node(op, list(inputs)).output[0]

        [x] = node.input
        gate = apply("Add", apply("Erf", apply("Div", x, constant(math.sqrt(2)))), constant(1))
        node.type = "Mul"
        graph.replace_inputs(node, [apply("Mul", x, gate), constant(0.5)])


def take_large_matrices(graph_def: Any) -> dict[str, Any]:
    """Turns them into placeholders, since tf2onnx runs out of memory on large constants."""
    matrices = {}
    for node in graph_def.node:
        if node.op != "Const":
            continue
        value = tf.make_ndarray(node.attr["value"].tensor)
        if value.ndim == 2 and value.size >= LARGE_MATRIX:
            matrices[f"{node.name}:0"] = value
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
            del node.attr["value"]
    return matrices


@contextlib.contextmanager
def fusable_spellings() -> Iterator[None]:
    """Within it, GELU and layer norm are traced in the forms that the engines fuse."""
    gelu = tf.nn.gelu

    def marked_gelu(x: Any, approximate: bool = False) -> Any:
        return gelu(x, approximate) if approximate else tf.math.erfc(x)

    def layer_norm(layer: Any, x: Any) -> Any:
        mean, variance = tf.nn.moments(x, layer.axis, keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, layer.beta, layer.gamma, layer.epsilon)

    with (
        mock.patch.object(tf.nn, "gelu", marked_gelu),
        mock.patch.object(tf.compat.v2.nn, "gelu", marked_gelu),  # The name that Keras 2 calls.
        mock.patch.object(keras.layers.LayerNormalization, "call", layer_norm),
    ):
        yield


def write_onnx(serve: Callable[..., Any], specs: list[Any], folder: Path) -> None:
    with fusable_spellings():
        function = frozen(serve, specs)
    graph_def = function.graph.as_graph_def()
    matrices = take_large_matrices(graph_def)
    inputs = {port.name: spec.name for port, spec in zip(function.inputs, specs, strict=True)}
    model, _ = tf2onnx.convert.from_graph_def(
        graph_def,
        input_names=[*inputs, *matrices],
        output_names=[port.name for port in function.outputs],
        tensors_to_rename=inputs,
        opset=OPSET,
    )
    for port in [port for port in model.graph.input if port.name in matrices]:
        model.graph.initializer.append(from_array(matrices[port.name], port.name))
        model.graph.input.remove(port)
    onnx.save(model, folder / "converted.onnx")


def fuse_transformers(folder: Path) -> None:
    """Adds what ONNX Runtime's optimizer for transformers makes of each ONNX file."""
    for path in [path for path in folder.glob("*.onnx") if not path.stem.endswith("_fused")]:
        target = str(path.with_stem(f"{path.stem}_fused"))
        # The optimizer's own first step, which it takes only where PyTorch is installed.
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.optimized_model_filepath = target
        onnxruntime.InferenceSession(path, settings)
        optimizer.optimize_model(target, "bert", opt_level=0).save_model_to_file(target)


def write_tflite(serve: Callable[..., Any], specs: list[Any], folder: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen(serve, specs)])
    (folder / "converted.tflite").write_bytes(converter.convert())


def write_recurrent_onnx(network: Any, folder: Path) -> None:
    """For an embedding, an LSTM or GRU, and a dense layer, of which tf2onnx makes a general loop."""
    _, embedding, layer, head = network.layers
    directions = [layer.forward_layer, layer.backward_layer] if hasattr(layer, "forward_layer") else [layer]
    op = type(directions[0]).__name__
    # ONNX's gates, by their places in Keras's order.
    gates, attributes = {"LSTM": ([0, 3, 1, 2], {}), "GRU": ([0, 1, 2], {"linear_before_reset": 1})}[op]

    def reordered(weight: Any) -> Any:
        parts = np.split(weight, len(gates), axis=-1)
        return np.concatenate([parts[gate] for gate in gates], axis=-1)

    kernels, recurrent_kernels, biases = (
        reordered(np.stack(weights)) for weights in zip(*(d.get_weights() for d in directions), strict=True)
    )
    if op == "LSTM":  # ONNX has a second bias, for the recurrent product, as Keras's GRU has.
        biases = np.stack([biases, np.zeros_like(biases)], axis=1)
    constants = {
        "table": embedding.get_weights()[0],
        "W": kernels.swapaxes(1, 2),
        "R": recurrent_kernels.swapaxes(1, 2),
        "B": biases.reshape(len(directions), -1),
        **dict(zip(["kernel", "bias"], head.get_weights(), strict=True)),
    }
    attributes |= {"hidden_size": directions[0].units}
    direction = "bidirectional" if len(directions) == 2 else "forward"
    nodes = [
        make_node("Transpose", ["x"], ["by_time"], perm=[1, 0]),
        make_node("Gather", ["table", "by_time"], ["embedded"]),
        make_node(op, ["embedded", "W", "R", "B"], ["", "states"], direction=direction, **attributes),
        make_node("Transpose", ["states"], ["by_example"], perm=[1, 0, 2]),
        make_node("Flatten", ["by_example"], ["features"]),
        make_node("Gemm", ["features", "kernel", "bias"], ["y"]),
    ]
    graph = make_graph(
        nodes,
        op,
        [make_tensor_value_info("x", onnx.TensorProto.INT32, [1, network.input_shape[1]])],
        [make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, head.units])],
        [from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(
        make_model(graph, opset_imports=[make_opsetid("", OPSET)], ir_version=8), folder / "native.onnx"
    )


def write_lstm_tflite(network: Any, folder: Path) -> None:
    """For the same layers with a bidirectional LSTM. Only that of Keras 2 becomes an op of LiteRT."""
    _, embedding, layer, head = network.layers
    twin = tf_keras.Sequential(
        [
            tf_keras.Input(network.input_shape[1:], batch_size=1, dtype="int32"),
            tf_keras.layers.Embedding(embedding.input_dim, embedding.output_dim),
            tf_keras.layers.Bidirectional(tf_keras.layers.LSTM(layer.forward_layer.units)),
            tf_keras.layers.Dense(head.units),
        ]
    )
    twin.set_weights(network.get_weights())
    function = traced(twin, [tf.TensorSpec(twin.input_shape, tf.int32)])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], twin)
    (folder / "native.tflite").write_bytes(converter.convert())
