"""TensorFlow 1's ways to save a model, and what `pytfc check` says of models that cannot run."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import pytfc
from pytfc import errors
from support import libraries, programs

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def save(folder, inputs, outputs, session=None):
    builder = v1.saved_model.Builder(str(folder))
    describe = v1.saved_model.utils.build_tensor_info
    sides = ({key: describe(tensor) for key, tensor in side.items()} for side in (inputs, outputs))
    signature = v1.saved_model.build_signature_def(*sides)
    session = session or v1.Session(config=v1.ConfigProto(allow_soft_placement=True))
    builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
    builder.save()
    return folder


def freeze(path, graph_def=None):
    path.write_bytes((graph_def or v1.get_default_graph().as_graph_def()).SerializeToString())
    return path


def make_table():
    return v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([1, 2])), -1)


@pytest.mark.parametrize("device", ["/gpu:0", "/job:ps/task:3", "/device:TPU:1"])
def test_pinned_nodes_run_on_the_cpu(tmp_path, command, device):
    x = v1.placeholder(tf.float32, [None], "x")
    with tf.device(device):
        y = tf.multiply(x, 2.0, name="y")
    for path in freeze(tmp_path / "graph.pb"), save(tmp_path / "model", {"x": x}, {"y": y}):
        model = pytfc.load(path)
        assert model([3])["y"].tolist() == model(pytfc.tensor([3.0]))["y"].tolist() == [6]
        assert "run on the CPU" in command("check", path)


def test_tables_and_local_variables_without_an_init_op(tmp_path, command, our_library):
    x = v1.placeholder(tf.string, [None], "x")
    y = tf.identity(make_table().lookup(x), "y")
    initialize = v1.tables_initializer()
    frozen = freeze(tmp_path / "graph.pb")
    offset = v1.Variable(np.int64(10), collections=[v1.GraphKeys.LOCAL_VARIABLES])
    assert pytfc.load(save(tmp_path / "model", {"x": x}, {"y": y + offset}))(["b", "z"])["y"].tolist() == [
        12,
        9,
    ]
    model = pytfc.load(frozen)
    assert model(["b", "z"])["y"].tolist() == [2, -1]
    model.session.run(initialize.name)  # As programs had to.
    assert "fails" not in command("check", frozen) + command("check", tmp_path / "model")
    assert "All outputs agree" in command("compare", frozen, "--seconds", 0, "--reference", our_library)


def test_sparse_tensors_in_a_signature(tmp_path):
    x = v1.sparse_placeholder(tf.float32, [None, 3])
    model = pytfc.load(save(tmp_path / "model", {"x": x}, {"y": tf.sparse.transpose(x), "z": x.values * 2}))
    results = model(pytfc.Sparse([[0, 2]], [5], [2, 3]))
    assert [part.tolist() for part in (*results["y"], results["z"])] == [[[2, 0]], [5], [3, 2], [10]]
    assert "x: sparse float32[?, 3]" in str(model.signature)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_meta_graph_with_its_checkpoint(tmp_path, command, use_resource, our_library):
    x, labels = (v1.placeholder(tf.float32, [None, 2], name) for name in ("x", "labels"))
    w = v1.Variable([1.0, 2.0], name="w", use_resource=use_resource)
    y = tf.multiply(x, w, name="y")
    step = v1.train.AdamOptimizer(0.5).minimize(tf.reduce_sum((y - labels) ** 2, name="loss"))
    saver, ones = v1.train.Saver(), np.ones((1, 2))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        for number in 9, 10:
            session.run(step, {x: ones, labels: 5 * ones})
            saver.save(session, str(tmp_path / "model.ckpt"), number)
        expected = session.run(y, {x: ones})
    for end in ".meta", "", ".index", ".data-00000-of-00001":
        model = pytfc.load(tmp_path / f"model.ckpt-10{end}", outputs=["y"], confined=end == "")
        np.testing.assert_array_equal(model(ones)["y"], expected)
    model = pytfc.load(tmp_path)
    assert (list(model.signature.inputs), list(model.signature.outputs)) == (["labels", "x"], ["loss"])
    assert model(x=ones, labels=expected)["loss"] == 0
    assert [variable.name for variable in model.trainable_variables] == ["w"]
    assert "MetaGraphDef" in command("show", tmp_path)
    assert "loading: ok" in command("check", tmp_path)
    if use_resource:
        assert "All outputs agree" in command("compare", tmp_path, "--seconds", 0, "--reference", our_library)
    (tmp_path / "model.ckpt-10.index").unlink()
    assert "no weights" in command("check", tmp_path / "model.ckpt-10.meta", code=1)
    (tmp_path / "other.meta").write_text("fileFormatVersion: 2")
    with pytest.raises(errors.InvalidArgumentError, match="not a MetaGraphDef"):
        pytfc.load(tmp_path / "other.meta")


@pytest.mark.parametrize("sharded", [False, True])
def test_a_meta_graph_with_a_checkpoint_of_version_1(tmp_path, command, sharded):
    x = v1.placeholder(tf.float32, [None, 2], "x")
    w = v1.Variable([[1.0, 2.0], [3.0, 4.0]], name="w", use_resource=False)
    y = tf.matmul(x, w, name="y")
    v1.train.MomentumOptimizer(0.5, 0.5).minimize(tf.reduce_sum(y))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=1, sharded=sharded).save(session, str(tmp_path / "model.ckpt"))
    for path in tmp_path, tmp_path / "model.ckpt", *tmp_path.glob("model.ckpt-*"):
        assert pytfc.load(path, outputs=["y"])([[1, 1]])["y"].tolist() == [[4, 6]]
        assert pytfc.CheckpointReader(path).spec("w").shape == (2, 2)
    assert pytfc.CheckpointReader(tmp_path)["w"].tolist() == [[1, 2], [3, 4]]
    assert "loading: ok" in command("check", tmp_path)


def test_a_list_as_a_constant(tmp_path):
    """Constant folding leaves such nodes in frozen graphs."""
    with tf.__internal__.eager_context.eager_mode():
        rows = tf.raw_ops.TensorListFromTensor(tensor=[[1.0], [2.0]], element_shape=[1])
        value = tf.make_tensor_proto(0)
        value.ParseFromString(tf.io.serialize_tensor(rows).numpy())
    index, rows = v1.placeholder(tf.int32, [], "index"), v1.placeholder(tf.variant, [], "rows")
    tf.raw_ops.TensorListGetItem(
        input_handle=rows, index=index, element_shape=[1], element_dtype=tf.float32, name="y"
    )
    definition = v1.get_default_graph().as_graph_def()
    definition.node[1].op = "Const"
    del definition.node[1].attr["shape"]
    definition.node[1].attr["value"].tensor.CopyFrom(value)
    exported = pytfc.Graph.from_graph_def(definition.SerializeToString()).to_graph_def()
    assert pytfc.load(freeze(tmp_path / "graph.pb", v1.GraphDef.FromString(exported)))(1)["y"].tolist() == [2]


def test_a_saved_model_is_no_graph_def():
    with pytest.raises(errors.InvalidArgumentError, match=r"Invalid GraphDef: .*SavedModel"):
        pytfc.Graph.from_graph_def((programs.DIGITS / "saved_model.pb").read_bytes())


@pytest.mark.parametrize("use_resource", [False, True])
def test_check_finds_what_nothing_sets(tmp_path, command, use_resource):
    x = v1.placeholder(tf.float32, [], "x")
    tf.multiply(x, v1.Variable(1.0, name="weight", use_resource=use_resource), name="y")
    scratch = v1.Variable(1.0, name="scratch", use_resource=use_resource)
    assign = tf.function(scratch.assign, autograph=False) if use_resource else scratch.assign
    tf.identity(assign(x), "set_first")
    table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, name="words")
    tf.raw_ops.LookupTableFindV2(table_handle=table, keys="a", default_value=np.int64(0), name="found")
    path = freeze(tmp_path / "graph.pb")
    said = command("check", path, "--outputs", "y,found", code=1)
    assert "nothing sets the variable weight" in said
    assert "nothing sets the table words" in said
    command("check", path, "--outputs", "set_first")


def test_check_finds_a_damaged_checkpoint(tmp_path, command):
    folder = shutil.copytree(programs.DIGITS, tmp_path / "model")
    (data,) = folder.glob("variables/*.data-*")
    data.write_bytes(data.read_bytes()[:100])
    assert "loading: fails" in command("check", folder, code=1)


def test_ops_without_definitions_are_all_named(tmp_path, command):
    x = v1.placeholder(tf.float32, [None], "x")
    tf.raw_ops.CudnnRNNParamsSize(num_layers=1, num_units=1, input_size=1, T=tf.float32, S=tf.int32)
    y = tf.function(tf.sin, autograph=False)(tf.cos(x))
    folder = save(tmp_path / "model", {"x": x}, {"y": y})
    frozen = freeze(tmp_path / "graph.pb")
    for file in frozen, folder / "saved_model.pb":
        file.write_bytes(
            file.read_bytes().replace(b"\x12\x03Sin", b"\x12\x03Foo").replace(b"\x12\x03Cos", b"\x12\x03Bar")
        )
    for path in frozen, folder:
        said = command("check", path, code=1)
        assert "Foo, in node Sin in function" in said
        assert "Bar, in node Cos; it has no definition" in said
        assert ("Cudnn" in said) == (path == frozen)
        assert json.loads(command("show", "--json", path))["graphs"][0]["undefined_ops"] == ["Bar", "Foo"]
        assert "float32[?]" in command("show", path)
        with pytest.raises(errors.NotFoundError, match="Op type not registered 'Bar' in binary"):
            pytfc.load(path)


def test_check_looks_at_saved_functions(tmp_path, command):
    def export():
        module, spec = tf.Module(), [tf.TensorSpec([1, 1, 1])]
        module.fine = tf.function(tf.negative, input_signature=spec, autograph=False)
        module.custom = tf.function(lambda x: tf.sin(x), input_signature=spec, autograph=False)
        module.cudnn = tf.function(
            lambda x: tf.raw_ops.CudnnRNN(input=x, input_h=x, input_c=x, params=tf.zeros([16]))[0],
            input_signature=spec,
            autograph=False,
        )
        tf.saved_model.save(module, tmp_path, signatures={})

    with tf.__internal__.eager_context.eager_mode():
        export()
    file = tmp_path / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"\x12\x03Sin", b"\x12\x03Foo"))
    said = command("check", tmp_path, code=1)
    assert all(part in said for part in ("fine: ok", "CudnnRNN, in node", "Foo, in node Sin"))
    command("check", tmp_path, "--signature", "fine")
    assert "no definition: Foo" in command("show", tmp_path)


def test_check_names_the_modules_that_a_build_lacks(tmp_path):
    x = v1.placeholder(tf.string, [], "x")
    tf.linalg.inv(tf.cast(tf.io.decode_png(tf.strings.regex_replace(x, "a", "b")), tf.float32))
    library = shutil.copy(libraries.our_library(), tmp_path)
    source = "import sys; from pytfc.cli import main; print(main(['check', sys.argv[1]]))"
    said = programs.python(source, freeze(tmp_path / "graph.pb"), env={"PYTFC_LIBRARY": library})
    assert all(f"needs the {module} module" in said for module in ("text", "codecs", "linalg"))
    assert said.endswith("1\n")


@pytest.fixture
def nested_frames(tmp_path):
    """For each i below n: doubles x, adds 1 if i is even, and then subtracts each j below i."""
    v1.disable_control_flow_v2()
    try:
        x, n = v1.placeholder(tf.float32, [None], "x"), v1.placeholder(tf.int32, [], "n")

        def step(i, x):
            doubled = tf.multiply(x, 2, "doubled")
            x = tf.cond(tf.equal(i % 2, 0), lambda: tf.add(doubled, 1, "raised"), lambda: doubled)
            inner = lambda j, x: (j + 1, tf.subtract(x, tf.cast(j, tf.float32), "lowered"))  # noqa: E731
            return i + 1, tf.while_loop(lambda j, x: j < i, inner, [0, x])[1]

        tf.identity(tf.while_loop(lambda i, x: tf.less(i, n, "goes_on"), step, [0, x])[1], "y")
    finally:
        v1.enable_control_flow_v2()
    return freeze(tmp_path / "frames.pb")


def test_tensors_inside_loops_of_frames(nested_frames):
    model = pytfc.load(nested_frames, outputs=["while/doubled", "raised", "lowered", "goes_on", "y"])
    assert {key: value.tolist() for key, value in model(x=[1], n=3).items()} == {
        "while/doubled": [[2], [6], [12]],
        "raised": [[3], [13]],
        "lowered": [[6], [13], [12]],
        "goes_on": [True, True, True, False],
        "y": [12],
    }
    assert [len(value) for value in model(x=[1], n=0).values()] == [0, 0, 0, 1, 1]
    model = pytfc.load(nested_frames, inputs=["raised"], outputs=["doubled"])
    assert model(raised=[10], x=[1], n=4)["doubled"].tolist() == [[2], [20], [40], [18]]
    with pytest.raises(errors.InvalidArgumentError, match="TensorFlow 1 loop"):
        pytfc.load(nested_frames, outputs="while/Enter")


def test_tensorflow_gives_the_same_tensors_from_inside_frames(nested_frames, command):
    words = "x=[1,0]", "n=4", "--outputs", "doubled,raised,lowered,goes_on", "--seconds", 0
    assert "All outputs agree" in command("compare", nested_frames, *words)
