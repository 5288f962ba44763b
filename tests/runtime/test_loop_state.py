"""Tensor arrays and stacks, which in stock last for one run of a session, and so cannot be tested eagerly."""

import pytest
import tensorflow as tf
from tensorflow import raw_ops as ops

from support.twins import Twins, normal


class Array:
    def __init__(self, size, dtype=tf.float32, **attrs):
        self.dtype = dtype
        self.handle, self.flow = ops.TensorArrayV3(size=size, dtype=dtype, **attrs)

    def change(self, op, **inputs):
        self.flow = getattr(ops, op)(handle=self.handle, flow_in=self.flow, **inputs)
        return self

    def get(self, op, **inputs):
        result = getattr(ops, op)(handle=self.handle, flow_in=self.flow, dtype=self.dtype, **inputs)
        with tf.control_dependencies(tf.nest.flatten(result)):
            self.flow = tf.identity(self.flow)
        return result

    def write(self, index, value):
        return self.change("TensorArrayWriteV3", index=index, value=value)

    def read(self, index):
        return self.get("TensorArrayReadV3", index=index)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.int64, tf.bool, tf.complex64, tf.string])
def test_tensor_array(dtype):
    def values(*shape):
        return tf.as_string(normal(*shape)) if dtype == tf.string else tf.cast(normal(*shape) * 9, dtype)

    array = Array(1, dtype, dynamic_size=True, clear_after_read=False).write(3, values(2))
    array.change("TensorArrayScatterV3", indices=[2, 0, 1], value=values(3, 2))
    pieces = Array(3, dtype).change("TensorArraySplitV3", value=values(5, 2), lengths=[1, 0, 4])
    fetches = [
        array.read(3),
        array.get("TensorArrayGatherV3", indices=[3, 1, 3]),
        ops.TensorArraySizeV3(handle=array.handle, flow_in=array.flow),
        list(pieces.get("TensorArrayConcatV3")),
    ]
    Twins().run(fetches)


def test_gradient_array_adds_up_its_writes():
    forward = Array(2).write(0, normal(3)).write(1, normal(2))
    gradient = Array(0)
    gradient.handle, gradient.flow = ops.TensorArrayGradV3(
        handle=forward.handle, flow_in=forward.flow, source="g"
    )
    gradient.write(0, normal(3)).write(0, normal(3))
    fetches = [gradient.read(0), gradient.read(1), Array(2, element_shape=[2]).read(1)]
    Twins().run(fetches)


def test_tensor_array_mistakes():
    twice, closed = Array(1).write(0, 1.0), Array(1).write(0, 1.0)
    twice.read(0)
    with (
        tf.control_dependencies([closed.flow]),
        tf.control_dependencies([ops.TensorArrayCloseV3(handle=closed.handle)]),
    ):
        after_closing = closed.read(0)
    mistakes = [
        twice.read(0),
        after_closing,
        Array(1).read(0),
        Array(1).read(1),
        Array(-1).flow,
        Array(1).write(1, 1.0).flow,
        Array(1).write(0, 1).flow,
        Array(1).write(0, 1.0).write(0, 2.0).flow,
        Array(2, identical_element_shapes=True).write(0, normal(1)).write(1, normal(2)).flow,
        Array(2).write(0, normal(1)).write(1, normal(2)).get("TensorArrayGatherV3", indices=[0, 1]),
        Array(0).get("TensorArrayGatherV3", indices=tf.zeros([0], tf.int32)),
        Array(2).change("TensorArraySplitV3", value=normal(3), lengths=[1, 1]).flow,
    ]
    twins = Twins()
    for mistake in mistakes:
        twins.refuse(mistake)


def run_stack(actions, limit=-1):
    """Pushes each array, pops for None, and closes for "close"."""
    handle, results = ops.StackV2(max_size=limit, elem_type=tf.float32), []
    for action in actions:
        with tf.control_dependencies(results[-1:]):
            if action is None:
                results.append(ops.StackPopV2(handle=handle, elem_type=tf.float32))
            elif isinstance(action, str):
                results.append(ops.StackCloseV2(handle=handle))
            else:
                results.append(ops.StackPushV2(handle=handle, elem=action))
    return results


def test_stack():
    fine = run_stack([normal(2), normal(), None, normal(1, 3), None, None, "close"])
    mistakes = run_stack([None]), run_stack([normal(), normal()], 1), run_stack([normal(), "close", None])
    twins = Twins()
    twins.run(fine)
    for mistake in mistakes:
        twins.refuse(mistake)
