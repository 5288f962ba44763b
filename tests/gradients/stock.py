"""The process that differentiates a case with stock's Python. See worker.py for a case's form."""

import contextlib
import inspect
import os
import pickle
import sys
import traceback

import tensorflow as tf
import tensorflow.python.ops.map_ops  # Registers the gradients of tensor maps.
from tensorflow.python.framework import ops as ops_module

from gradients.programs import build


def attr_value(kind, is_list, value):
    convert = {
        "type": tf.as_dtype,
        "shape": lambda dims: tf.TensorShape(
            None if dims is None else [None if dim < 0 else dim for dim in dims]
        ),
    }.get(kind, lambda item: item)
    return [*map(convert, value)] if is_list else convert(value)


def run(steps, watch):
    results = []

    def source(item):
        if isinstance(item, list):
            return [*map(source, item)]
        return results[item[0]][item[1]] if isinstance(item, tuple) else tf.constant(item)

    for index, step in enumerate(steps):
        function = getattr(tf.raw_ops, step["op"])
        # The inputs come first, and the attrs that follow from them are not parameters.
        names = list(inspect.signature(function).parameters)
        attrs = {name: attr_value(*attr) for name, attr in step["attrs"].items() if name in names}
        outputs = function(**dict(zip(names, map(source, step["inputs"]), strict=False)), **attrs)
        results.append(tf.nest.flatten(outputs))
        watch(index, results[-1])
    return results


def dense(gradients):
    return [None if item is None else tf.convert_to_tensor(item) for item in gradients]


def differentiate(steps, targets, seeds, directions, in_graph):
    count, found = len(directions), {}
    tf.compat.v1.disable_control_flow_v2()  # For the gradients of tensor arrays.
    with tf.Graph().as_default() if in_graph else contextlib.nullcontext():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                results = run(
                    steps, lambda i, outputs: i < count and [tape.watch(outputs) for tape in (inner, outer)]
                )
            xs, ys = [results[i][0] for i in range(count)], [results[step][i] for step, i in targets]
            seeds = [*map(tf.constant, seeds)]
            found["first"] = dense(tf.gradients(ys, xs, seeds) if in_graph else inner.gradient(ys, xs, seeds))
        if in_graph:
            with tf.compat.v1.Session() as session:
                return {"first": [None if item is None else session.run(item) for item in found["first"]]}
        pairs = [
            (item, tf.constant(v))
            for item, v in zip(found["first"], directions, strict=True)
            if item is not None
        ]
        with contextlib.suppress(LookupError, NotImplementedError, TypeError):  # It has no second gradient.
            found["second"] = (
                dense(outer.gradient([y for y, _ in pairs], xs, [v for _, v in pairs]))
                if pairs
                else [None] * count
            )
    return {name: [None if item is None else item.numpy() for item in items] for name, items in found.items()}


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = {"differentiate": differentiate, "build": build, "rules": rules}[method](*arguments)
            except Exception:
                reply = traceback.format_exc()[-300:]
            pickle.dump(reply, replies)
            replies.flush()


def rules(ops):
    """For each op: whether stock has a function for its gradient, or None if it has no entry."""
    registry = ops_module._gradient_registry
    return {op: bool(registry.lookup(op)) if op in registry.list() else None for op in ops}


if __name__ == "__main__":
    main()
