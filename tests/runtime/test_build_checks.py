"""The ranks that c_api/graph/build_checks.inc refuses must be ones that stock refuses too."""

import itertools
import re

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import pytfc
from support import libraries
from support.twins import Twins

TABLE = (libraries.ROOT / "c_api/graph/build_checks.inc").read_text(encoding="utf-8")
WINDOW_ATTRS = "strides", "ksize", "ksizes", "rates"


def fill_attr(node, attr):
    value, allowed = node.attr[attr.name], attr.allowed_values.list
    rank = 5 if re.search("3D|Volume", node.op) else 4
    if attr.type == "type":
        value.type = allowed.type[0] if allowed.type else tf.float32.as_datatype_enum
    elif attr.type == "int":
        value.i = max(attr.minimum, 2)
    elif attr.type == "float":
        value.f = 1
    elif attr.type == "bool":
        value.b = False
    elif attr.type == "string":
        value.s = allowed.s[0] if allowed.s else b""
    elif attr.type == "list(type)":
        value.list.type.extend([tf.float32.as_datatype_enum] * attr.minimum)
    else:
        value.list.i.extend([1] * rank * (attr.name in WINDOW_ATTRS))


def graph_of(definition, known=None, rank=0):
    """Of its inputs, only the rank of argument `known` is declared."""
    graph = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    node = graph.node.add(name="op", op=definition.name)
    for attr in definition.attr:
        if attr.HasField("default_value"):
            node.attr[attr.name].CopyFrom(attr.default_value)
        else:
            fill_attr(node, attr)
    for arg in definition.input_arg:
        if arg.type_list_attr:
            types = node.attr[arg.type_list_attr].list.type
        else:
            count = node.attr[arg.number_attr].i if arg.number_attr else 1
            types = [arg.type or node.attr[arg.type_attr].type] * count
        for dtype in types:
            source = graph.node.add(
                name=f"x{len(graph.node)}", op="VariableV2" if arg.is_ref else "Placeholder"
            )
            source.attr["dtype"].type = dtype
            source.attr["shape"].shape.CopyFrom(
                tf.TensorShape([None] * rank if arg.name == known else None).as_proto()
            )
            node.input.append(source.name)
    return graph


def stock_takes(graph):
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph)
    except ValueError:
        return False
    return True


def we_take(graph):
    try:
        pytfc.Graph.from_graph_def(graph.SerializeToString())
    except pytfc.errors.InvalidArgumentError:
        return False
    return True


def test_ranks_that_we_refuse():
    pytest.importorskip("tensorflow_text")
    wrongly_refused, num_refused = [], 0
    for op, words in re.findall(r'\{"([\w>]+)",.*\.ranks = "(.*?)"', TABLE):
        definition = op_def_registry.get(op)
        limited = [arg for arg, word in zip(definition.input_arg, words.split(), strict=False) if word != "*"]
        for arg, rank in itertools.product(limited, (0, 1, 2, 3, 8)):
            graph = graph_of(definition, arg.name, rank)
            if not we_take(graph):
                num_refused += 1
                if stock_takes(graph):
                    wrongly_refused.append(f"{op}.{arg.name} of rank {rank}")
    assert not wrongly_refused, "\n".join(wrongly_refused)
    assert num_refused > 1000


def test_a_reshape_of_no_elements_leaves_its_size_open_for_nodes_that_never_run():
    x = tf.constant([[1.0, 2], [3, 4]])
    empty = tf.reshape(x[:0], [0, 2, -1])
    tf.add_n([empty, tf.zeros([0, 2, 2])])
    assert Twins().run(empty).shape == (0, 2, 1)
