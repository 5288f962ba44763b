"""Datasets made of eager ops: their lifetimes and limits."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pytfc
from pytfc import ops

NUMBERS = {"output_types": [np.int64], "output_shapes": [[]]}


def numbers(count):
    return ops.RangeDataset(0, count, 1, **NUMBERS)


def started(dataset):
    iterator = ops.AnonymousIteratorV3(**NUMBERS)
    ops.MakeIterator(dataset, iterator)
    return iterator


def next_of(iterator):
    return int(ops.IteratorGetNext(iterator, **NUMBERS)[0])


def test_anonymous_iterators():
    handle, deleter = ops.AnonymousIteratorV2(**NUMBERS)
    for iterator in handle, ops.AnonymousIterator(**NUMBERS):
        ops.MakeIterator(numbers(2), iterator)
        assert [next_of(iterator), next_of(iterator)] == [0, 1]
    name = ops.IteratorToStringHandle(handle)
    ops.DeleteIterator(handle, deleter)
    with pytest.raises(pytfc.errors.NotFoundError):
        ops.IteratorFromStringHandleV2(name)


def test_threads_share_an_iterator():
    iterator, seen = started(numbers(2000)), []
    threads = [
        threading.Thread(target=lambda: seen.extend([next_of(iterator) for _ in range(500)]))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == [*range(2000)]


def test_unseeded_shuffles_differ():
    dataset = ops.ShuffleDatasetV2(numbers(30), 30, ops.DummySeedGenerator(), **NUMBERS)
    first, second = ([next_of(iterator) for _ in range(30)] for iterator in map(started, [dataset] * 2))
    assert first != second
    assert sorted(first) == sorted(second) == [*range(30)]


def test_a_timeout_ends_an_endless_search():
    with pytfc.Context(timeout=0.2):
        endless = ops.SkipDataset(ops.RepeatDataset(numbers(3), -1, **NUMBERS), 2**62, **NUMBERS)
        with pytest.raises(pytfc.errors.DeadlineExceededError):
            next_of(started(endless))


def test_a_very_long_pipeline_is_refused_and_freed():
    dataset = numbers(1)
    for _ in range(50_000):
        dataset = ops.ModelDataset(dataset, **NUMBERS)
    assert int(ops.DatasetCardinality(dataset)) == 1
    held = [dataset]
    del dataset
    usual = threading.stack_size(1 << 18)
    try:
        with ThreadPoolExecutor(1) as small_stack, pytest.raises(pytfc.errors.ResourceExhaustedError):
            small_stack.submit(lambda: started(held.pop())).result()
    finally:
        threading.stack_size(usual)
