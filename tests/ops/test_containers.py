"""Tensor lists, tensor arrays, stacks, optionals and queues. All results are exact."""

import pytest

from support.harness import Op, check, check_steps, on_ours, refuse, refuse_steps
from support.signatures import boolean, f16, f32, i32, i64, string
from support.values import USUAL_TYPES, rand, tensor

NO_SHAPE = -1


def from_rows(rows, shape=NO_SHAPE):
    return Op("TensorListFromTensor", rows, tensor(shape, i32))


def reserve(count, shape=NO_SHAPE, dtype=f32):
    return Op("TensorListReserve", tensor(shape, i32), count, element_dtype=dtype)


def stack(items, dtype=f32, shape=NO_SHAPE, **attrs):
    return Op("TensorListStack", items, shape, element_dtype=dtype, **attrs)


def item(items, index, dtype=f32, shape=NO_SHAPE):
    return Op("TensorListGetItem", items, index, tensor(shape, i32), element_dtype=dtype)


@pytest.mark.parametrize("dtype", USUAL_TYPES, ids=str)
def test_list_of_each_type(dtype):
    first = from_rows(rand(dtype, 3, 2), [2])
    changed = Op("TensorListSetItem", first, 1, rand(dtype, 2))
    longer = Op("TensorListPushBack", changed, rand(dtype, 2))
    popped = Op("TensorListPopBack", longer, NO_SHAPE, element_dtype=dtype)
    check_steps(
        *(stack(items, dtype) for items in (first, changed, longer, popped)),
        item(longer, 3, dtype),
        Op("TensorListGather", longer, [3, 0, 0], NO_SHAPE, element_dtype=dtype),
        Op("TensorListLength", longer),
        Op("TensorListConcat", longer, element_dtype=dtype, element_shape=[None]),
    )


def test_unset_elements_are_zeros():
    partly = Op("TensorListSetItem", reserve(3, [-1, 2]), 1, rand(f32, 4, 2))
    check_steps(stack(partly), item(partly, 0), stack(Op("TensorListResize", partly, 5)))
    check_steps(stack(reserve(2), shape=[3]), item(reserve(2, [-1]), 1, shape=[2]), stack(reserve(0, [2])))
    check_steps(Op("TensorListConcatV2", partly, [-1, 2], tensor([1, 9, 2], i64), element_dtype=f32))
    check_steps(Op("TensorListPopBack", reserve(2, [2]), NO_SHAPE, element_dtype=f32))
    check_steps(
        stack(Op("TensorListSetItem", reserve(1, []), 3, rand(f32), resize_if_index_out_of_bounds=True))
    )
    refuse_steps(stack(reserve(2, [-1])))
    refuse_steps(item(reserve(2), 0))


def test_element_shape():
    for shape in NO_SHAPE, [], [-1, 3]:
        empty = Op("EmptyTensorList", tensor(shape, i64), -1, element_dtype=f32)
        check_steps(*(Op("TensorListElementShape", empty, shape_type=dtype) for dtype in (i32, i64)))


def test_scatter_and_split():
    rows = rand(f32, 3, 2)
    check_steps(stack(Op("TensorListScatter", rows, [4, 0, 2], [2])))
    check_steps(stack(Op("TensorListScatterV2", rows, [4, 0, 2], [2], 7)))
    check_steps(stack(Op("TensorListScatterIntoExistingList", from_rows(rand(f32, 2, 2)), rows, [3, 0, 2])))
    pieces = Op("TensorListSplit", rand(f32, 6, 2), [-1, 2], tensor([1, 0, 5], i64))
    check_steps(item(pieces, 1), item(pieces, 2), Op("TensorListConcat", pieces, element_dtype=f32))
    refuse("TensorListScatterV2", rows, [4, 0, 2], [2], 3)
    refuse("TensorListScatter", rows, [0, -1, 2], [2])
    refuse("TensorListScatter", rows, [0, 1], [2])
    for lengths in [1, 2], [7, -1], [4, 4]:
        refuse("TensorListSplit", rand(f32, 6), [-1], tensor(lengths, i64))


def test_batches_of_lists():
    batch = Op("Pack", [from_rows(rand(f32, 1, 2)), from_rows(rand(f32, 3, 2))])
    pushed = Op("TensorListPushBackBatch", batch, rand(f32, 2, 2))
    both = Op("Unpack", Op("TensorListConcatLists", pushed, batch, element_dtype=f32), num=2)
    check_steps(stack(both[0]), stack(both[1]))
    refuse_steps(Op("TensorListPushBackBatch", batch, rand(f32, 3, 2)))


def test_lists_add_up():
    partly = Op("TensorListSetItem", reserve(2, [3]), 1, rand(f32, 3))
    full = from_rows(rand(f32, 2, 3))
    check_steps(stack(Op("AddN", [partly, full, partly])), stack(Op("ZerosLike", full)))
    refuse_steps(Op("AddN", [full, reserve(3)]))


def test_list_mistakes():
    rows = from_rows(rand(f32, 2, 3), [3])
    limited = Op(
        "TensorListPushBack", Op("EmptyTensorList", tensor(NO_SHAPE), 1, element_dtype=f32), rand(f32)
    )
    for mistake in (
        item(rows, 2),
        item(rows, 0, i32),
        stack(rows, num_elements=3),
        stack(rows, shape=[4]),
        stack(Op("TensorListPushBack", from_rows(rand(f32, 2, 3)), rand(f32, 4))),
        Op("TensorListSetItem", rows, 2, rand(f32, 3)),
        Op("TensorListSetItem", rows, 0, rand(f32, 4)),
        Op("TensorListPushBack", limited, rand(f32)),
        Op("TensorListPopBack", reserve(0), NO_SHAPE, element_dtype=f32),
        Op("TensorListGather", rows, [2], NO_SHAPE, element_dtype=f32),
        Op("TensorListResize", rows, -1),
        Op("TensorListConcat", from_rows(rand(f32, 2)), element_dtype=f32),
        Op("TensorListLength", Op("OptionalNone")),
        from_rows(rand(f32)),
        from_rows(rand(f32, 2, 3), [4]),
        reserve(-1),
        reserve(1, 3),
    ):
        refuse_steps(mistake)


def test_optionals():
    types = {"output_types": [f16, string], "output_shapes": [[None], []]}
    full, empty = Op("OptionalFromValue", [rand(f16, 3), rand(string)]), Op("OptionalNone")
    check_steps(
        Op("OptionalHasValue", full), Op("OptionalHasValue", empty), Op("OptionalGetValue", full, **types)
    )
    number = Op("OptionalFromValue", [rand(f32, 2)])
    for derived in Op("AddN", [number, number]), Op("ZerosLike", number):
        check_steps(Op("OptionalGetValue", derived, output_types=[f32], output_shapes=[[2]]))
    refuse_steps(Op("OptionalGetValue", empty, **types))
    refuse_steps(Op("OptionalGetValue", number, output_types=[i32], output_shapes=[[2]]))


def test_to_bool():
    for value in 0, 2, 0.0, -0.5, True, "", "a", [], [0], [[0.0, 0.0]]:
        check("ToBool", tensor(value))


def test_device_index():
    for names in [], ["CPU"], ["GPU", "CPU"], ["GPU", "TPU"]:
        check("DeviceIndex", device_names=names)


def test_queue():
    types = {"component_types": [boolean, string]}
    queue = Op("FIFOQueueV2", shapes=[[2], []], shared_name="test_queue", **types)
    steps = [
        Op("QueueEnqueueV2", queue, [rand(boolean, 2), rand(string)]),
        Op("QueueEnqueueManyV2", queue, [rand(boolean, 5, 2), rand(string, 5)]),
        Op("QueueDequeueV2", queue, **types),
        Op("QueueDequeueManyV2", queue, 0, **types),
        Op("QueueDequeueManyV2", queue, 3, **types),
        Op("QueueSizeV2", queue),
        Op("QueueCloseV2", queue),
        Op("QueueIsClosedV2", queue),
        Op("QueueDequeueUpToV2", queue, 3, **types),
    ]
    check_steps(*steps)
    refuse_steps(Op("QueueDequeueV2", queue, **types))
    other = Op("FIFOQueueV2", shapes=[[2], []], shared_name="test_other_queue", **types)
    refuse_steps(Op("QueueEnqueueV2", other, [rand(boolean, 3), rand(string)]))
    refuse_steps(Op("QueueEnqueueManyV2", other, [rand(boolean, 2, 2), rand(string, 3)]))
    refuse_steps(Op("QueueDequeueManyV2", other, -1, **types))
    refuse_steps(Op("QueueDequeueV2", other, component_types=[f32]))


def test_list_concat_gives_unset_elements_the_length_of_the_others():
    def concat(rows, leading):
        items = Op("TensorListReserve", tensor(-1, i32), 3, element_dtype=f32)
        for index, count in rows.items():
            items = Op("TensorListSetItem", items, index, rand(f32, count, 2))
        return Op("TensorListConcatV2", items, tensor(-1, i32), tensor(leading, i64), element_dtype=f32)

    check_steps(concat({1: 2}, []))
    check_steps(concat({0: 2, 1: 2}, []))
    check_steps(concat({1: 2}, [3]))
    check_steps(concat({0: 1, 1: 2}, [1, 2, 4]))
    refuse_steps(concat({0: 1, 1: 2}, []))


def test_gradient_of_a_tensor_array_that_grew_after_a_split():
    array = Op("TensorArrayV3", 2, dtype=f32, dynamic_size=True)
    flow = Op("TensorArraySplitV3", array, rand(f32, 2), [1, 1], array[1])
    flow = Op("TensorArrayWriteV3", array, 2, rand(f32, 1), flow)
    gradient = Op("TensorArrayGradV3", array, flow, source="gradients")
    flow = Op("TensorArraySplitV3", gradient, rand(f32, 3), [1, 1, 1], gradient[1])
    joined, _ = on_ours(Op("TensorArrayConcatV3", gradient, flow, dtype=f32))
    assert joined.tolist() == flow.inputs[1][:2].tolist()


def test_maps():
    for keys in [1, 2, 1], ["a", "", "a"], [[1.0, 2.0], [2.0, 1.0], [1.0, 2.0]]:
        maps = [Op("EmptyTensorMap")]
        for key in keys:
            maps.append(Op("TensorMapInsert", maps[-1], key, rand(f32, 2)))
        maps.append(Op("TensorMapErase", maps[-1], keys[1], value_dtype=f32))
        maps.append(Op("AddN", [maps[2], maps[1]]))
        for each in maps[1:]:
            queries = Op("TensorMapSize", each), Op("TensorMapHasKey", each, keys[1])
            check_steps(*maps, *queries, Op("TensorMapLookup", each, keys[0], value_dtype=f32))
        check("TensorMapStackKeys", maps[1], key_dtype=tensor(keys).dtype)
        stacked = on_ours(Op("TensorMapStackKeys", maps[3], key_dtype=tensor(keys).dtype))[0]
        assert sorted(stacked.tolist()) == sorted(tensor(keys[:2]).tolist())
        refuse("TensorMapLookup", maps[1], keys[1], value_dtype=f32)
        refuse("TensorMapErase", maps[1], keys[1], value_dtype=f32)
    refuse("TensorMapStackKeys", maps[0], key_dtype=f32)


def test_padding_queue():
    types = {"component_types": [f32, string]}
    queue = Op("PaddingFIFOQueueV2", shapes=[[None, 2], [None]], shared_name="padding", **types)
    fills = [Op("QueueEnqueueV2", queue, [rand(f32, n, 2), rand(string, 3 - n)]) for n in (1, 3, 0, 2)]
    takes = [Op("QueueDequeueManyV2", queue, count, **types) for count in (3, 0)]
    check_steps(*fills, *takes, Op("QueueDequeueV2", queue, **types))
    refuse("QueueEnqueueV2", queue, [rand(f32, 1, 3), rand(string, 1)])


def test_shuffling_queue():
    types = {"component_types": [i32, f32]}
    attrs = {"shapes": [[], [2]], "seed": 1, "seed2": 2, **types}
    queue = Op("RandomShuffleQueueV2", min_after_dequeue=4, shared_name="shuffling", **attrs)
    check_steps(
        Op("QueueEnqueueManyV2", queue, [tensor([*range(12)]), rand(f32, 12, 2)]),
        Op("QueueDequeueV2", queue, **types),
        Op("QueueDequeueManyV2", queue, 7, **types),
        Op("QueueCloseV2", queue),
        Op("QueueDequeueUpToV2", queue, 9, **types),
    )
    refuse("RandomShuffleQueueV2", min_after_dequeue=4, capacity=4, **attrs)
    shared = {**attrs, "shared_name": "seeded"}
    first = Op("RandomShuffleQueueV2", **shared)
    check_steps(first, Op("RandomShuffleQueueV2", **shared | {"seed": 0, "seed2": 0}))
    refuse_steps(first, Op("RandomShuffleQueueV2", **shared | {"seed": 3}))
