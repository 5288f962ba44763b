"""What `tf.saved_model.load` can call, `pytfc.load` can call, with the same results."""

import collections
import gc
import json
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import pytfc
from pytfc import errors, ffi, lib, ops

Pair = collections.namedtuple("Pair", "second first")
X = np.float32([[1, 2], [3, 4]])
ROWS, WORDS = tf.TensorSpec([None, 2]), tf.TensorSpec([None], tf.string)


def function(body, *specs):
    return tf.function(body, input_signature=specs or None, autograph=False)


class Tokenizer(tf.Module):
    def __init__(self, folder):
        (folder / "words.txt").write_text("a\nb\nc\n")
        self.vocabulary = tf.saved_model.Asset(str(folder / "words.txt"))
        words = tf.lookup.TextFileInitializer(self.vocabulary, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(words, -1)
        self.extras = [tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0) for _ in range(2)]
        for number, extra in enumerate(self.extras):
            extra.insert("a", tf.constant(number + 10, tf.int64))
        self.tokenize = function(lambda texts: self.table.lookup(tf.strings.split(texts)), WORDS)
        self.extra = function(lambda texts: [extra.lookup(texts) for extra in self.extras], WORDS)
        self.read = tf.function(lambda: tf.io.read_file(self.vocabulary), input_signature=[], autograph=False)


class Network(tf.Module):
    def __init__(self, folder):
        # Their names collide, in the model and with those that the export makes up.
        self.w, self.b = tf.Variable([[1.0, -2.0], [0.5, 3.0]]), tf.Variable([0.25, 4.0])
        self.calls = tf.Variable(0, name="Variable_1", trainable=False)
        self.parts = {"a/b.c": [tf.Variable(7.0, trainable=False), 3, tf.Variable(9.0)]}
        self.tokenizer, big = Tokenizer(folder), tf.range(300.0)
        self.reset = tf.function(lambda: [self.calls.assign(0), None][1], input_signature=[], autograph=False)
        self.count = tf.function(lambda: self.calls.assign_add(1), input_signature=[], autograph=False)
        self.mix = function(lambda x: x * self.parts["a/b.c"][0] - self.parts["a/b.c"][2] + big[299], ROWS)
        self.concrete = function(lambda x, n=2: x * n).get_concrete_function(ROWS, 3)
        self.nested = function(
            lambda pair, more: {"z": Pair(pair.first + more["k"][1], None), "a": [pair.second * more["k"][0]]}
        )
        self.nested(Pair(tf.constant(1.0), tf.constant(X)), {"k": [tf.constant(2.0), tf.constant(3.0)]})
        self.typed = function(lambda x: tf.constant(f"{x.dtype.name} {type(x).__name__} {x.shape.rank}"))
        for spec in ([None], tf.int32), ([None], tf.float32), ([None, None], tf.float32), ([None], tf.string):
            self.typed.get_concrete_function(tf.TensorSpec(*spec))
        self.typed.get_concrete_function(tf.RaggedTensorSpec([None, None], tf.float32))
        half, signs = tf.constant(0.5), np.float32([1, -1])
        self.scaled = function(lambda x, first=half, second=signs: x * first * second)
        self.scaled.get_concrete_function(ROWS)
        self.ragged = function(lambda x: x * 2.0, tf.RaggedTensorSpec([None, None, None, 2], ragged_rank=2))
        self.sparse = function(tf.sparse.transpose, tf.SparseTensorSpec([None, 3]))
        self.halved = function(tf.custom_gradient(lambda x: (x * 1.0, lambda dy: dy * 0.5)), ROWS)
        for training in True, False:
            self.__call__.get_concrete_function(ROWS, training)
        self.__call__.get_concrete_function(ROWS, mode="twice", scale=-2)

    @tf.function(autograph=False)
    def __call__(self, x, training=False, *, mode="once", scale=1):
        return (x @ self.w + self.b) * (0.5 if training else 1.0) * scale * len(mode)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    network = Network(folder)
    tf.saved_model.save(network, folder / "plain", signatures={})
    serve = function(lambda texts: {"ids": network.tokenizer.tokenize(texts), "n": tf.size(texts)}, WORDS)
    again = tf.saved_model.load(folder / "plain")
    tf.saved_model.save(network, folder / "served", signatures=serve)
    tf.saved_model.save(again, folder / "saved_again", signatures={})
    return folder


@pytest.fixture(scope="module")
def stock(folder):
    return tf.saved_model.load(folder / "plain")


@pytest.fixture
def model(folder):
    with pytfc.load(folder / "plain") as model:
        yield model


def plain(tree):
    def leaf(value):
        if isinstance(value, tf.RaggedTensor):
            return value.to_list()
        if isinstance(value, pytfc.Ragged):
            return value.tolist()
        if isinstance(value, tf.SparseTensor | pytfc.Sparse):
            return [leaf(value.indices), leaf(value.values), leaf(value.dense_shape)]
        return None if value is None else np.asarray(value).tolist()

    if isinstance(tree, dict):
        return {key: plain(item) for key, item in tree.items()}
    if isinstance(tree, list | tuple) and not isinstance(tree, pytfc.Ragged | pytfc.Sparse):
        return getattr(tree, "_fields", type(tree)), [plain(item) for item in tree]
    return leaf(tree)


CALLS = {
    "default": lambda m: m(X),
    "by_position": lambda m: m(X, True),
    "by_name": lambda m: m(training=False, x=X.tolist()),
    "keyword_only": lambda m: m(X, mode="twice", scale=-2),
    "variables_of_one_name": lambda m: m.mix(X),
    "tensors_as_defaults": lambda m: m.scaled(X),
    "concrete": lambda m: m.concrete(tf.constant(X)),
    "nested": lambda m: m.nested(Pair(np.float32(2), X), more={"k": [np.float32(3), np.float32(4)]}),
    "by_type": lambda m: [
        m.typed(x) for x in (np.int32([1]), X[0], X, ["a"], [1.0], tf.ragged.constant([[1.0]]))
    ],
    "table_and_asset": lambda m: m.tokenizer.tokenize(["c a", "", "z"]),
    "mutable_tables": lambda m: m.tokenizer.extra(["a", "b"]),
    "asset": lambda m: m.tokenizer.read(),
    "ragged": lambda m: m.ragged(tf.ragged.constant([[[[1.0, 2.0]], []], []], ragged_rank=2)),
    "sparse": lambda m: m.sparse(tf.SparseTensor([[0, 2], [1, 0]], [5.0, 6.0], [2, 3])),
    "state": lambda m: [m.reset(), m.count(), m.count(), m.reset(), m.count()],
    "variable": lambda m: [m.parts["a/b.c"][2].numpy(), m.b.numpy()],
}


@pytest.mark.parametrize("saved", ["plain", "served", "saved_again"])
def test_calls_agree_with_stock(folder, stock, saved):
    with pytfc.load(folder / saved) as model:
        for name, call in CALLS.items():
            assert plain(call(model.root)) == plain(call(stock)), name


def test_calls_agree_as_tensors_and_in_a_traced_function(model, stock):
    assert plain(model.mix(pytfc.tensor(X))) == plain(stock.mix(X))
    ids = model.tokenizer.tokenize(pytfc.tensor(["c a", "b"]))
    assert isinstance(ids.values, pytfc.TensorHandle)
    assert ids.tolist() == [[2, 0], [1]]
    assert plain(model.tokenizer.extra(pytfc.tensor(["a"]))) == plain(stock.tokenizer.extra(["a"]))

    @pytfc.function
    def step(x):
        model.count()
        model.reset()
        return model(x, training=True), model.count()

    assert plain(step(X)) == plain((stock(X, True), 1))


def test_gradients_reach_the_models_own_variables(model, stock, tmp_path):
    def gradients(module, m, x):
        with module.GradientTape() as tape:
            tape.watch(x)
            y = m(m.halved(x), training=True)
            loss = y * y
        return tape.gradient(loss, [x, m.w, m.b])

    assert plain(gradients(pytfc, model, pytfc.tensor(X))) == plain(gradients(tf, stock, tf.constant(X)))
    assert [v.numpy().tolist() for v in model.trainable_variables] == [[[1, -2], [0.5, 3]], [0.25, 4], 9]
    model.b.assign([100, 200])
    model.save(tmp_path)
    assert plain(model(X)) == plain(tf.saved_model.load(tmp_path)(X)) != plain(stock(X))


def test_a_call_goes_to_the_signature_unless_only_the_object_takes_it(folder, stock):
    model = pytfc.load(folder / "served")
    assert plain(model(["b", "c c"])) == {"ids": [[1], [2, 2]], "n": 2}
    assert plain(model(X, training=True)) == plain(stock(X, True))
    with pytest.raises(errors.InvalidArgumentError, match="There is no input 'text'"):
        model(text=["a"])
    assert plain(pytfc.load(folder / "served", signature="mix")(x=X)) == {"output_0": plain(stock.mix(X))}


def test_inner_tensors_of_a_function(folder):
    assert plain(pytfc.load(folder / "plain", outputs=["matmul"])(X)) == {"matmul": [[2, 4], [5, 6]]}


def test_ragged_and_sparse_inputs_as_people_write_them(model):
    for rows in [[[[1, 2]], []], []], [[]], []:
        doubled = tf.nest.map_structure(lambda number: 2 * number, rows)
        assert model.ragged(rows).tolist() == doubled
        assert model.ragged(model.ragged(rows)).tolist() == tf.nest.map_structure(lambda n: 2 * n, doubled)
    assert model.typed([[1.0], []]).item().startswith(b"float32 RaggedTensor")
    assert model.sparse(pytfc.Sparse([], [], [2, 3])).dense_shape.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: m(X, mode="thrice"),
            r"No trace of __call__ takes \(float32\[2, 2\], mode='thrice'\).*'twice'",
        ),
        (lambda m: m(X, x=X), "No trace"),
        (lambda m: m(), "No trace"),
        (lambda m: m(X[0]), r"must be float32\[\?, 2\].*batch of one"),
        (lambda m: m.typed(np.zeros((1, 1, 1))), "No trace of typed"),
        (lambda m: m.concrete(X, 4), "No trace"),
        (lambda m: m.ragged([1.0]), "Expected a list of rows"),
        (lambda m: m.ragged(pytfc.Ragged(pytfc.Ragged(X, [0, 3]), [0, 1])), "must rise from 0 to 2"),
        (lambda m: m.sparse(X), "Expected a pytfc.Sparse"),
        (lambda m: m.sparse(pytfc.Sparse([[2, 0]], [1], [2, 3])), "index outside"),
    ],
)
def test_mistakes_are_named(model, call, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        call(model)


def test_lifetimes(folder, tmp_path):
    model = pytfc.load(shutil.copytree(folder / "served", tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    with ThreadPoolExecutor(4) as pool:
        assert len({result.tobytes() for result in pool.map(model.mix, [X] * 8)}) == 1
    with pytest.raises(AttributeError, match=r"tokenizer.*no attribute 'nothing'"):
        model.nothing  # noqa: B018
    mix, count = model.mix, model.count
    model.close()
    for call in lambda: mix(X), count:
        with pytest.raises(errors.ClosedError):
            call()
    gc.disable()
    try:
        model = pytfc.load(folder / "plain")
        session = weakref.ref(model.session)
        model.tokenizer.tokenize(["a"])
        del model
        assert session() is None
    finally:
        gc.enable()


def test_from_c(folder, tmp_path):
    def call(function, *arguments):
        result = function(*arguments, status.pointer)
        status.check()
        return result

    for version in "9", "10":
        (tmp_path / version).symlink_to(folder / ("plain" if version == "10" else "served"))
    (tmp_path / "11").mkdir()
    status, graph = pytfc.Status(), pytfc.Graph()
    found = ffi.gc(call(lib.TFC_FindModel, bytes(tmp_path)), lib.TF_DeleteBuffer)
    path = ffi.string(ffi.cast("char *", found.data))
    assert (path, found.length) == (bytes(tmp_path / "10"), len(path))
    info = call(lib.TFC_ReadModelInfo, path)
    meta = call(lib.TFC_FindMetaGraph, info, ffi.NULL, 0)
    objects = ffi.gc(call(lib.TFC_NewSavedObjects, info, meta), lib.TFC_DeleteSavedObjects)
    arguments = ffi.NULL, ffi.NULL, path, meta.tags, meta.num_tags, graph.pointer, ffi.NULL
    session = call(lib.TF_LoadSessionFromSavedModel, *arguments)
    lib.TFC_DeleteModelInfo(info)
    assert b"training=False" in ffi.string(call(lib.TFC_FindTrace, objects, ffi.NULL).constants)
    trace = call(lib.TFC_FindTrace, objects, b"tokenizer.tokenize")
    for _ in range(2):
        call(lib.TFC_GraphAddTrace, graph.pointer, objects, trace)
    feed = call(lib.TFC_SignatureInput, trace.signature, graph.pointer, b"texts")
    fetch = call(lib.TFC_SignatureOutput, trace.signature, graph.pointer, b"output_0.values")
    texts, results = pytfc.Tensor(["c b"]), ffi.new("TF_Tensor *[1]")
    call(
        lib.TF_SessionRun,
        session,
        ffi.NULL,
        [feed],
        [texts.pointer],
        1,
        [fetch],
        results,
        1,
        ffi.NULL,
        0,
        ffi.NULL,
    )
    assert list(ffi.cast("int64_t *", lib.TF_TensorData(results[0]))[0:2]) == [2, 1]
    lib.TF_DeleteTensor(results[0])
    call(lib.TF_DeleteSession, session)
    with pytest.raises(errors.InvalidArgumentError, match=r"such as 'output_0.values'"):
        call(lib.TFC_SignatureOutput, trace.signature, graph.pointer, ffi.NULL)
    for key, message in (b"tokenizer.none", "It has: .*mix"), (b"mix:1", "saved with 1 traces"):
        with pytest.raises(errors.NotFoundError, match=message):
            call(lib.TFC_FindTrace, objects, key)


def test_the_commands_take_functions(folder, stock, command, tmp_path):
    path = folder / "plain"
    shown = command("show", path)
    assert "Function tokenizer.tokenize" in shown
    assert "(training=False, mode='once', scale=1)" in shown
    assert "_create_resource" not in shown
    served = json.loads(command("show", "--json", folder / "served"))["graphs"][0]
    parts = served["signatures"]["serving_default"]["outputs"]["ids"]["parts"]
    assert [part["dtype"] for part in parts.values()] == ["int64"] * 2
    assert parts["ids.row_splits_0"]["name"] in command("show", folder / "served")
    assert "tokenizer.tokenize: ok" in command("check", path)
    assert "MatMul" in command("show", "--dot", path)
    np.save(tmp_path / "x.npy", X)
    assert json.loads(command("run", path, tmp_path / "x.npy")) == {"outputs": plain(stock(X))}
    (tmp_path / "texts.json").write_text('{"inputs": ["c a", "b"]}')
    answer = json.loads(command("run", path, "-s", "tokenizer.tokenize", tmp_path / "texts.json"))
    assert answer == {"outputs": {"output_0.values": [2, 0, 1], "output_0.row_splits_0": [0, 2, 3]}}
    assert "Latency" in command("bench", path, "-s", "mix", "--seconds", 0)
    command("compare", path, "-s", "mix", tmp_path / "x.npy", "--seconds", 0)
    assert "the functions" in command("run", path, "-s", "none", tmp_path / "x.npy", code=1)


def test_keras_3_in_a_module(tmp_path):
    import keras

    module = tf.Module()
    module.net = keras.Sequential([keras.Input([2]), keras.layers.Dense(3, bias_initializer="ones")])
    module.f = function(lambda x: {"y": module.net(x)}, ROWS)
    tf.saved_model.save(module, tmp_path / "first", module.f)
    model = pytfc.load(tmp_path / "first")
    np.testing.assert_allclose(model(X)["y"], module.net(X), rtol=1e-6)
    with pytfc.GradientTape() as tape:
        loss = ops.Sum(model.f(X)["y"], [0, 1])
    pytfc.optimizers.SGD(0.5).apply_gradients(
        zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables, strict=True)
    )
    model.save(tmp_path / "second")
    trained = tf.saved_model.load(tmp_path / "second")
    np.testing.assert_allclose(model(X)["y"], trained.f(X)["y"], rtol=1e-6)
    assert np.abs(model(X)["y"] - module.net(X).numpy()).min() > 1
