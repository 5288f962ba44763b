"""Run with stock TensorFlow: exports each model below to FOLDER/NAME, and its answers to FOLDER/NAME.pickle.

An export returns the calls to try, in order: each is a signature's key and its inputs.
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
rng = np.random.default_rng(0)
SENTENCES = np.array(
    [b"The cat sat, on the MAT!", b"", "Ünknown words; the dog".encode(), b"cat cat\tdog"], object
)
EXPORTS = []


def export(function):
    EXPORTS.append(function)
    return function


def vocabulary_file(folder):
    path = folder.with_suffix(".txt")
    path.write_bytes(b"cat\r\ndog\r\nthe\r\nmat")
    return str(path)


def save_module(module, folder, **functions):
    signatures = {key: tf.function(body, input_signature=specs) for key, (body, *specs) in functions.items()}
    tf.saved_model.save(module, str(folder), signatures)


@export
def text_vectorization(folder):
    layers = []
    for options in (
        {"output_sequence_length": 6},
        {"output_mode": "tf_idf", "ngrams": 2},
        {"output_mode": "count", "split": "character", "standardize": "lower"},
        {"output_mode": "multi_hot", "max_tokens": 5},
    ):
        layers.append(keras.layers.TextVectorization(**options))
        layers[-1].adapt(tf.constant(SENTENCES[[0, 3]]))
    text = keras.Input((), dtype="string", name="text")
    outputs = {f"out{index}": layer(text) for index, layer in enumerate(layers)}
    pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(20, 4)(outputs["out0"]))
    keras.Model(text, outputs | {"score": keras.layers.Dense(1)(pooled)}).export(str(folder), verbose=False)
    return [("serving_default", {"text": SENTENCES})]


@export
def categorical_layers(folder):
    word, number = (
        keras.Input((1,), dtype="string", name="word"),
        keras.Input((1,), dtype="int64", name="number"),
    )
    ids = keras.layers.StringLookup(vocabulary=vocabulary_file(folder), num_oov_indices=3)(word)
    outputs = {
        "ids": ids,
        "back": keras.layers.StringLookup(vocabulary=list("abcdefg"), invert=True)(ids),
        "one_hot": keras.layers.IntegerLookup(vocabulary=[7, -2], output_mode="one_hot")(number),
        "hashed": keras.layers.Hashing(1000)(number),
        "salted": keras.layers.Hashing(1000, salt=[1, 2])(word),
        "crossed": keras.layers.HashedCrossing(50)((word, number)),
    }
    keras.Model([word, number], outputs).export(str(folder), verbose=False)
    words = np.array([[b"dog"], [b"mat"], [b"other"]], object)
    return [("serving_default", {"word": words, "number": np.array([[7], [-2], [2**40]])})]


@export
def ragged_text(folder):
    def process(text):
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(text, "utf-8"), r"[^\pL\s]", ""))
        letters = tf.strings.unicode_split(words, "UTF-8")
        return {
            "reversed": tf.strings.reduce_join(words[:, ::-1], axis=1, separator="+"),
            "bigrams": tf.strings.ngrams(words, 2, pad_values=("<", ">")).to_tensor(),
            "letters": letters.to_tensor(),
            "shifted": tf.strings.unicode_encode(tf.strings.unicode_decode(text, "UTF-8") + 1, "UTF-8"),
            "report": tf.strings.format("{} words", words.row_lengths()),
        }

    save_module(tf.Module(), folder, serving_default=(process, tf.TensorSpec([None], tf.string)))
    return [("serving_default", {"text": SENTENCES})]


@export
def tables_and_state(folder):
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(vocabulary_file(folder), tf.string, -2, tf.int64, -1)
    module.vocabulary = tf.lookup.StaticVocabularyTable(lines, 5)
    module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.counts.insert(["cat"], tf.constant([10], tf.int64))
    module.vectors = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0, 0.0], -1, -2)
    module.vectors.insert(tf.range(3, dtype=tf.int64), rng.random((3, 2), np.float32))
    module.vectors.remove(tf.constant([1], tf.int64))
    module.label, module.flags = tf.Variable("seen: "), tf.Variable([True, False])
    module.note = tf.saved_model.Asset(vocabulary_file(folder))

    def count(words):
        module.counts.insert(words, module.counts.lookup(words) + 1)
        ids = module.vocabulary.lookup(words)
        label = module.label + tf.as_string(module.counts.lookup(words))
        return {"ids": ids, "label": label, "vectors": module.vectors.lookup(ids)}

    def about():
        return {
            "note": tf.io.read_file(module.note),
            "flags": tf.identity(module.flags),
            "size": module.counts.size(),
        }

    save_module(module, folder, count=(count, tf.TensorSpec([None], tf.string)), about=(about,))
    call = ("count", {"words": np.array([b"cat", b"dog", b"the", b"emu"], object)})
    return [call, call, ("about", {})]


def examples():
    def example(age, words, city):
        lists = {
            "age": {"float_list": {"value": age}},
            "words": {"bytes_list": {"value": words}},
            "city": {"int64_list": {"value": city}},
        }
        return tf.train.Example(features={"feature": lists}).SerializeToString()

    return np.array(
        [example([31.5], [b"cat", b"emu", b"cat"], [2]), b"", example([70], [b"mat"], [0, 9])], object
    )


def save_version_1(folder, inputs, outputs, as_text=False):
    """With random weights, and a shard for each device that holds any."""
    with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        session.run([variable.assign(rng.normal(size=variable.shape)) for variable in v1.global_variables()])
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
            clear_devices=True,
        )
        builder.save(as_text)


@export
def feature_columns(folder):
    fc = v1.feature_column
    with tf.Graph().as_default():
        age = fc.numeric_column("age", default_value=40.0)
        decade = fc.bucketized_column(age, [20, 40, 60])
        words = fc.categorical_column_with_vocabulary_file(
            "words", vocabulary_file(folder), 4, num_oov_buckets=2
        )
        city = fc.categorical_column_with_hash_bucket("city", 7, tf.int64)
        deep = [age, fc.indicator_column(city), fc.embedding_column(words, 3, combiner="sqrtn")]
        wide = [decade, words, fc.crossed_column([decade, "words"], 30)]
        serialized = v1.placeholder(tf.string, [None])
        features = v1.parse_example(serialized, fc.make_parse_example_spec(deep + wide))
        with v1.variable_scope("model", partitioner=v1.fixed_size_partitioner(2)):
            hidden = fc.input_layer(features, deep)
        with tf.device("/cpu:1"):
            bias = v1.get_variable("bias", [1], use_resource=False)
        linear = fc.linear_model(features, wide) + bias
        save_version_1(folder, {"examples": serialized}, {"hidden": hidden, "linear": linear})
    return [("serving_default", {"examples": examples()})]


@export
def text_format(folder):
    with tf.Graph().as_default():
        words = v1.placeholder(tf.string, [None])
        lines = tf.lookup.TextFileInitializer(vocabulary_file(folder), tf.string, -2, tf.int64, -1)
        ids = v1.lookup.StaticHashTable(lines, 0).lookup(words)
        weights = v1.get_variable("weights", [4, 2], use_resource=False)
        save_version_1(
            folder, {"words": words}, {"rows": tf.gather(weights, ids) * [0.1, 1e-30]}, as_text=True
        )
    return [("serving_default", {"words": np.array([b"mat", b"emu"], object)})]


@export
def first_generation_tables(folder):
    with tf.Graph().as_default():
        words = v1.placeholder(tf.string, [None])
        table = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        fill = tf.raw_ops.InitializeTable(table_handle=table, keys=["a", "b"], values=np.array([5, 6]))
        v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, fill)
        found = tf.raw_ops.LookupTableFind(table_handle=table, keys=words, default_value=np.int64(-1))
        save_version_1(
            folder, {"words": words}, {"ids": found, "size": tf.raw_ops.LookupTableSize(table_handle=table)}
        )
    return [("serving_default", {"words": np.array([b"b", b"c"], object)})]


def answers(folder, calls):
    with v1.Session(graph=tf.Graph()) as session:
        signatures = v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        for key, inputs in calls:
            feeds = {signatures[key].inputs[name].name: value for name, value in inputs.items()}
            yield (
                key,
                inputs,
                session.run({name: info.name for name, info in signatures[key].outputs.items()}, feeds),
            )


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for make in EXPORTS:
        target = Path(sys.argv[1], make.__name__)
        target.with_suffix(".pickle").write_bytes(pickle.dumps(list(answers(target, make(target)))))
