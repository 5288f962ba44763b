"""tf.data against stock: the same elements, in the same order, and the same failures."""

import gzip
import itertools
import random
import zlib

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import raw_ops

import pytfc
from support import libraries
from support.twins import Twins, normal, v1

Dataset = tf.data.Dataset
NUMBERS = {"output_types": [tf.int64], "output_shapes": [[]]}


def drain(dataset, limit=32):
    """Goes twice over the dataset, and on past any failure."""
    iterator = v1.data.make_initializable_iterator(dataset)
    element, cardinality = tf.nest.flatten(iterator.get_next(), expand_composites=True), dataset.cardinality()
    twins = Twins()
    twins.run(cardinality)
    for _ in range(2):
        twins.run(iterator.initializer)
        for _ in range(limit):
            if twins.agree(element) == pytfc.errors.Code.OUT_OF_RANGE:
                break


def of(variant, spec=None):
    """Stock's rewrites fail on some raw ops, so they are switched off."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    dataset = tf.data.experimental.from_variant(variant, spec or tf.TensorSpec([], tf.int64))
    return dataset.with_options(options)


def numbers(count=10):
    return tf.data.experimental.to_variant(Dataset.range(count))


def traced(function, *specs):
    concrete = tf.function(function).get_concrete_function(*specs or [tf.TensorSpec([], tf.int64)])
    concrete.add_to_graph()
    return concrete


def vectors():
    return Dataset.range(7).map(lambda n: (tf.range(n), tf.fill([n % 3, 2], tf.as_string(n))))


def checked(n):
    return tf.cast(tf.debugging.check_numerics(1 / tf.cast(n - 3, tf.float32), "three"), tf.int64)


def repeated(n):
    return Dataset.from_tensors(n).repeat(n % 4)


def repeated_variant():
    return traced(lambda n: tf.data.experimental.to_variant(repeated(n)))


DATASETS = {
    "TensorDataset": lambda: Dataset.from_tensors((normal(2, 3), "text")),
    "TensorSliceDataset": lambda: Dataset.from_tensor_slices({"a": normal(3, 5), "b": ["x", "y", "z"]}),
    "ListDataset": lambda: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
    "RangeDataset": lambda: Dataset.range(9, -4, -3, output_type=tf.float16),
    "RewriteDataset": lambda: Dataset.counter(5, 2).enumerate(),
    "MapDataset": lambda: Dataset.range(6).map(checked),
    "ParallelMapDatasetV2": lambda: Dataset.range(6).map(checked, num_parallel_calls=2),
    "ParallelMapDataset": lambda: of(raw_ops.ParallelMapDataset(
        input_dataset=numbers(), other_arguments=[], num_parallel_calls=2, f=traced(checked), **NUMBERS)),
    "FilterDataset": lambda: Dataset.range(20).filter(lambda n: n % 3 == 1),
    "ParallelFilterDataset": lambda: of(raw_ops.ParallelFilterDataset(
        input_dataset=numbers(), other_arguments=[], num_parallel_calls=2, predicate=traced(lambda n: n > 6),
        **NUMBERS)),
    "TakeWhileDataset": lambda: Dataset.range(20).take_while(lambda n: n != 4),
    "ScanDataset": lambda: Dataset.range(6).scan((np.int64(1), ""), lambda s, n: ((s[0] + n, s[1] + "a"), s)),
    "FlatMapDataset": lambda: Dataset.range(9).flat_map(repeated),
    "InterleaveDataset": lambda: Dataset.range(12).interleave(repeated, 3, 2),
    "long cycle": lambda: Dataset.range(8).interleave(repeated, 100),
    "ParallelInterleaveDatasetV4": lambda: Dataset.range(12).interleave(repeated, 3, 2, 2),
    "ParallelInterleaveDatasetV3": lambda: of(raw_ops.ParallelInterleaveDatasetV3(
        input_dataset=numbers(), other_arguments=[], cycle_length=2, block_length=1, num_parallel_calls=2,
        f=repeated_variant(), **NUMBERS)),
    "ParallelInterleaveDatasetV2": lambda: of(raw_ops.ParallelInterleaveDatasetV2(
        input_dataset=numbers(), other_arguments=[], cycle_length=4, block_length=2, num_parallel_calls=1,
        f=repeated_variant(), **NUMBERS)),
    "ParallelInterleaveDataset": lambda: of(raw_ops.ParallelInterleaveDataset(
        input_dataset=numbers(), other_arguments=[], cycle_length=3, block_length=2, sloppy=False,
        buffer_output_elements=1, prefetch_input_elements=1, f=repeated_variant(), **NUMBERS)),
    "BatchDatasetV2": lambda: Dataset.range(10).batch(3).batch(2, drop_remainder=True),
    "BatchDataset": lambda: of(raw_ops.BatchDataset(
        input_dataset=numbers(), batch_size=4, output_types=[tf.int64], output_shapes=[[None]]),
        tf.TensorSpec([None], tf.int64)),
    "ParallelBatchDataset": lambda: Dataset.range(10).batch(4, num_parallel_calls=2),
    "uneven batch": lambda: vectors().batch(2),
    "MapAndBatchDataset": lambda: Dataset.range(7).apply(tf.data.experimental.map_and_batch(lambda n: -n, 3)),
    "PaddedBatchDatasetV2": lambda: vectors().padded_batch(3, ([None], [4, None]), (np.int64(-1), "pad")),
    "PaddedBatchDataset": lambda: of(raw_ops.PaddedBatchDataset(
        input_dataset=tf.data.experimental.to_variant(Dataset.range(6).map(tf.range)), batch_size=2,
        padded_shapes=[[3]], padding_values=[np.int64(9)], output_shapes=[[None, 3]]),
        tf.TensorSpec([None, 3], tf.int64)),
    "ragged batch": lambda: Dataset.range(7).map(tf.range).ragged_batch(3),
    "UnbatchDataset": lambda: Dataset.range(5).map(tf.range).unbatch().batch(2, True).unbatch(),
    "WindowDataset": lambda: Dataset.range(11).window(3, 2, 2).flat_map(lambda window: window.batch(3)),
    "windows over a failure": lambda: Dataset.range(9).map(checked).window(2, 1, 2).flat_map(lambda w: w),
    "windows that skip a failure": lambda: Dataset.range(9).map(checked).window(1, 4).flat_map(lambda w: w),
    "endless interleave": lambda: Dataset.range(2).repeat().interleave(Dataset.range, 2, 1, 2),
    "ZipDataset": lambda: Dataset.zip(Dataset.range(9).map(checked), vectors(), Dataset.counter()),
    "ConcatenateDataset": lambda: Dataset.range(0).concatenate(Dataset.range(3)).concatenate(of(numbers())),
    "RepeatDataset": lambda: Dataset.range(3).repeat(2).repeat(),
    "nothing for ever": lambda: Dataset.range(3).filter(lambda n: n < 0).repeat(),
    "TakeDataset": lambda: Dataset.counter().take(5).take(-1).take(9),
    "SkipDataset": lambda: Dataset.range(5).skip(2).concatenate(Dataset.range(3).skip(-1)),
    "ShardDataset": lambda: Dataset.range(11).shard(3, 2),
    "AssertCardinalityDataset": lambda: Dataset.range(4).apply(tf.data.experimental.assert_cardinality(3)),
    "ShuffleDataset": lambda: Dataset.range(15).shuffle(4, seed=1),
    "same shuffle": lambda: Dataset.range(9).shuffle(tf.data.UNKNOWN_CARDINALITY, 2, False).repeat(2),
    "shuffled epochs": lambda: Dataset.range(9).shuffle(5, seed=3).repeat(3),
    "shuffled batches": lambda: Dataset.range(9).shuffle(5, seed=3).batch(2).repeat(3),
    "ShuffleDatasetV3": lambda: of(raw_ops.ShuffleDatasetV3(
        input_dataset=numbers(), buffer_size=99, seed=1, seed2=2, seed_generator=raw_ops.DummySeedGenerator(),
        **NUMBERS)),
    "ShuffleAndRepeatDataset": lambda: of(raw_ops.ShuffleAndRepeatDataset(
        input_dataset=numbers(), buffer_size=25, seed=1, seed2=2, count=-1, **NUMBERS)),
    "ShuffleAndRepeatDatasetV2": lambda: of(raw_ops.ShuffleAndRepeatDatasetV2(
        input_dataset=numbers(), buffer_size=4, seed=1, seed2=2, count=3,
        seed_generator=raw_ops.DummySeedGenerator(), **NUMBERS)),
    "CacheDataset": lambda: Dataset.range(8).shuffle(8, seed=1).cache().repeat(3),
    "CacheDatasetV2": lambda: of(raw_ops.CacheDatasetV2(
        input_dataset=numbers(), filename="", cache=raw_ops.DummyMemoryCache(), **NUMBERS)).take(3).repeat(2),
    "PrefetchDataset": lambda: Dataset.range(4).prefetch(tf.data.AUTOTUNE),
    "OptionsDataset": lambda: Dataset.range(4).with_options(tf.data.Options()),
    "FinalizeDataset": lambda: of(raw_ops.FinalizeDataset(input_dataset=numbers(), **NUMBERS)),
    "ModelDataset": lambda: of(raw_ops.ModelDataset(input_dataset=numbers(), **NUMBERS)),
    "OptimizeDataset": lambda: of(raw_ops.OptimizeDataset(
        input_dataset=numbers(), optimizations=["noop_elimination"], **NUMBERS)),
    "OptimizeDatasetV2": lambda: of(raw_ops.OptimizeDatasetV2(
        input_dataset=numbers(), optimizations_enabled=["noop_elimination"], optimizations_disabled=["slack"],
        optimizations_default=["map_fusion"], **NUMBERS)),
    "MaxIntraOpParallelismDataset": lambda: of(raw_ops.MaxIntraOpParallelismDataset(
        input_dataset=numbers(), max_intra_op_parallelism=1, **NUMBERS)),
    "PrivateThreadPoolDataset": lambda: of(raw_ops.PrivateThreadPoolDataset(
        input_dataset=numbers(), num_threads=1, **NUMBERS)),
}  # fmt: skip


@pytest.mark.parametrize("name", DATASETS)
def test_elements(name):
    drain(DATASETS[name]())


STAGES = [
    lambda data, n: data.map(lambda x: x * 2 + n),
    lambda data, n: data.filter(lambda x: x % (n + 1) != 0),
    lambda data, n: data.batch(n, drop_remainder=n % 2 == 0).map(tf.reduce_sum),
    lambda data, n: data.batch(n).unbatch(),
    lambda data, n: data.window(n, 5 - n, 1 + n % 2, n > 2).flat_map(lambda window: window),
    lambda data, n: data.interleave(repeated, n, 1 + n % 2),
    lambda data, n: data.shuffle(2 * n, seed=n, reshuffle_each_iteration=False),
    lambda data, n: data.repeat(n - 1),
    lambda data, n: data.take(4 * n),
    lambda data, n: data.skip(n),
    lambda data, n: data.shard(n, n // 2),
    lambda data, n: data.concatenate(data.take(n)),
    lambda data, n: Dataset.zip(data, data.skip(n)).map(tf.subtract),
    lambda data, n: data.scan(np.int64(n), lambda total, x: (total + x, total)),
    lambda data, _: data.cache(),
]


@pytest.mark.parametrize("seed", range(8))
def test_random_pipelines(seed):
    choices, dataset = random.Random(seed), Dataset.range(25)
    for stage in choices.sample(STAGES, 4):
        dataset = stage(dataset, choices.randint(1, 4))
    drain(dataset, limit=25)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Dataset.range(0, 5, n),
        lambda n: Dataset.range(5).batch(n),
        lambda n: Dataset.range(5).shuffle(n),
        lambda n: Dataset.range(5).shard(2, n + 2),
        lambda n: Dataset.range(5).window(2, n),
        lambda n: Dataset.range(5).interleave(repeated, n),
        lambda n: Dataset.range(5).prefetch(n - 5),
        lambda n: Dataset.from_tensor_slices((tf.range(n), tf.range(n + 1))),
    ],
)
def test_wrong_arguments(make):
    zero = v1.placeholder(tf.int64, [])
    cardinality = make(zero).cardinality()
    Twins().refuse(cardinality, {zero: 0})


@libraries.needs_module("codecs")
@pytest.mark.parametrize("compression", ["", "ZLIB", "GZIP"])
def test_files(tmp_path, compression):
    serial = itertools.count()

    def written(contents):
        path = tmp_path / str(next(serial))
        path.write_bytes({"": bytes, "ZLIB": zlib.compress, "GZIP": gzip.compress}[compression](contents))
        return str(path)

    long = b"long" * 150_000
    texts = [b"\xef\xbb\xbfa\r\n\n\0b\rc\n" + long + b"\nlast", b"", b"\n", b"x\n\r"]
    readers = {"TextLineDataset": tf.data.TextLineDataset([*map(written, texts)], compression)}
    bodies = [b"HHaaabbbF", b"HHF", b"HHcccF"]
    readers["FixedLengthRecordDatasetV2"] = tf.data.FixedLengthRecordDataset(
        [*map(written, bodies)], 3, 2, 1, compression_type=compression
    )
    with tf.io.TFRecordWriter(str(tmp_path / "records")) as writer:
        for record in b"one", b"", long, b"four":
            writer.write(record)
    records = (tmp_path / "records").read_bytes()
    damaged = [records, records[:-1], records[:13] + b"?" + records[14:], records[:19]]
    readers["TFRecordDataset"] = tf.data.TFRecordDataset([*map(written, damaged)], compression)
    for reader in readers.values():
        drain(reader)


def test_other_versions_of_readers(tmp_path):
    path, text = str(tmp_path / "file"), tf.TensorSpec([], tf.string)
    with tf.io.TFRecordWriter(path) as writer:
        for record in b"a", b"b", b"c":
            writer.write(record)
    inputs = {"filenames": [path], "buffer_size": 9}
    drain(of(raw_ops.TFRecordDatasetV2(compression_type="", byte_offsets=[17], **inputs), text))
    drain(
        of(raw_ops.FixedLengthRecordDataset(header_bytes=1, record_bytes=5, footer_bytes=0, **inputs), text)
    )
    drain(tf.data.FixedLengthRecordDataset(path, 50), limit=1)
    drain(tf.data.TextLineDataset(path + "x"), limit=1)


def test_cache_files_are_shared_with_stock(tmp_path):
    prefix, start = v1.placeholder(tf.string, []), v1.placeholder(tf.int64, [])
    dataset = Dataset.range(start, start + 12).map(lambda n: (n, tf.as_string(n))).cache(prefix)
    everything = dataset.batch(99).get_single_element()
    twins = Twins()
    ours = lambda feeds: twins.ours[0].run(*twins._named(everything, feeds))  # noqa: E731
    stock = lambda feeds: twins.stock.run(everything, feeds)  # noqa: E731
    for name, writer, reader in ("a", ours, stock), ("b", stock, ours):
        writer({prefix: str(tmp_path / name), start: 0})
        assert reader({prefix: str(tmp_path / name), start: 50})[0].tolist() == [*range(12)]


def test_iterators():
    one_shot = v1.data.make_one_shot_iterator(Dataset.range(2))  # "OneShotIterator"
    handles = [
        raw_ops.Iterator(shared_name="old", container="", **NUMBERS),
        raw_ops.IteratorV2(shared_name="", container="", **NUMBERS),
    ]
    starts = [raw_ops.MakeIterator(dataset=numbers(2), iterator=handle) for handle in handles]
    words = tf.data.experimental.to_variant(Dataset.from_tensors("a"))
    mismatch = raw_ops.MakeIterator(dataset=words, iterator=handles[0])
    name = raw_ops.IteratorToStringHandle(resource_handle=handles[0])
    reads = [
        raw_ops.IteratorGetNext(iterator=raw_ops.IteratorFromStringHandle(string_handle=name), **NUMBERS),
        raw_ops.IteratorGetNextSync(
            iterator=raw_ops.IteratorFromStringHandleV2(string_handle=name), **NUMBERS
        ),
        one_shot.get_next(),
    ]
    optional = raw_ops.IteratorGetNextAsOptional(iterator=handles[1], **NUMBERS)
    has_value = raw_ops.OptionalHasValue(optional=optional)
    unnamed = raw_ops.IteratorFromStringHandleV2(string_handle="nonsense").op
    twins = Twins()
    for mistake in reads[0], mismatch, unnamed:
        twins.refuse(mistake)
    twins.run(starts)
    for read in [*reads, has_value] * 3:
        twins.agree(read)


@pytest.mark.parametrize(
    "read", [tf.data.TextLineDataset, lambda path: tf.data.Dataset.from_tensors(path).map(tf.io.read_file)]
)
def test_an_iterator_keeps_the_limits_of_the_session_that_made_it(read, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/words").write_text("secret")
    with tf.Graph().as_default() as graph:
        iterator = tf.compat.v1.data.make_initializable_iterator(read(str(tmp_path / "private/words")))
        tf.add(iterator.get_next(), tf.compat.v1.placeholder(tf.string, [], "end"), "line")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())

    def first_line(files):
        model = pytfc.load(tmp_path / "graph.pb", inputs=["end"], outputs=["line"], files=files)
        model.session.run(iterator.initializer.name)
        return model(pytfc.tensor("!"))["line"].numpy()

    assert first_line(tmp_path / "private") == b"secret!"
    with pytest.raises(pytfc.errors.PermissionDeniedError):
        first_line(())


def test_whole_datasets():
    total = tf.Variable(0, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(  # "InitializeTableFromDataset"
        tf.data.experimental.DatasetInitializer(Dataset.range(5).map(lambda n: (tf.as_string(n), n * n))), -1
    )

    @tf.function
    def counted():
        before = total + 0
        length = Dataset.range(5).reduce(
            0, lambda count, n: (total.assign_add(n), count + 1)[1]
        )  # "ReduceDataset"
        for n in Dataset.range(3).map(lambda n: total.assign_add(n)):
            before += n
        return before, length, total + 0

    fetches = [counted(), table.lookup(tf.constant(["3", "x"]))]
    singles = [Dataset.range(n).get_single_element() for n in range(3)]  # "DatasetToSingleElement"
    twins = Twins()
    for fetch in [fetches, fetches, *singles]:
        twins.agree(fetch)


def test_functions_that_ops_call():
    x = v1.placeholder(tf.float32, [None, 3])
    row, rows, count = tf.TensorSpec([3]), tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)
    body = traced(lambda i, x: x * 2 + tf.cast(i, tf.float32), count, rows)
    loops = [
        raw_ops.For(start=start, limit=limit, delta=delta, input=[x], body=body)
        for start, limit, delta in [(0, 5, 2), (3, 0, -1), (1, 1, 0), (0, 1, -1)]
    ]
    mapped = raw_ops.MapDefun(
        arguments=[x],
        captured_inputs=[normal(3)],
        output_types=[tf.float32],
        output_shapes=[[]],
        f=traced(lambda a, b: tf.reduce_sum(a * b), row, row),
    )
    batched = raw_ops.BatchFunction(
        in_tensors=[x],
        captured_tensors=[normal(3)],
        f=traced(lambda a, b: tf.ensure_shape(a, [4, 3]) + b, rows, row),
        num_batch_threads=1,
        max_batch_size=4,
        batch_timeout_micros=0,
        allowed_batch_sizes=[4],
        Tout=[tf.float32],
    )
    twins = Twins()
    for fetch, length in itertools.product([*loops, mapped, batched], (1, 4)):
        twins.agree(fetch, {x: normal(length, 3)})
