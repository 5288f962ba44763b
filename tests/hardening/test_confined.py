"""Confined mode. The files that must stay out of reach are the test's own, beside the model's folder."""

import os
import shutil

import numpy as np
import pytest

import pytfc
from pytfc import cli, ffi, lib, ops
from pytfc.errors import NotFoundError, PermissionDeniedError
from support import programs

READER = """meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "asset" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "init" op: "ReadFile" input: "asset" }
    node { name: "path" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "text" op: "ReadFile" input: "path" }
  }
  asset_file_def { tensor_info { name: "asset:0" } filename: "%s" }
  signature_def { key: "__saved_model_init_op" value {
    outputs { key: "__saved_model_init_op" value { name: "init" } } } }
  signature_def { key: "serving_default" value {
    inputs { key: "path" value { name: "path:0" dtype: DT_STRING tensor_shape {} } }
    outputs { key: "text" value { name: "text:0" dtype: DT_STRING tensor_shape {} } } } }
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The model's folder, in the working one."""
    monkeypatch.chdir(tmp_path)
    for name in "model/assets", "model2", "private":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "words").write_text(name)
        ops.SaveV2(f"{name}/c", ["x"], [""], [pytfc.tensor(1.0)])
    links = {
        "model/inner": "assets/words",
        "model/absolute": tmp_path / "model/assets",
        "model/out": "../private/words",
        "model/up": "..",
        "model/dangling": "../private/absent",
        "model/there_and_back": "../private/../model/assets/words",
        "model/loop": "loop",
        "alias": "model",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo("model/pipe")
    (tmp_path / "model/saved_model.pbtxt").write_text(READER % "words")
    return tmp_path / "model"


@pytest.fixture(params=["eager", "asynchronous", "function", "session"])
def run(request, folder):
    """Runs what a function builds, confined to the model's folder."""

    def in_session(build):
        with (graph := pytfc.Graph()).as_default():
            result = build()
        return pytfc.Session(graph, confined=folder).run(graph.operations[-1] if result is None else result)

    def in_context(build):
        context = pytfc.Context(confined=folder, asynchronous=request.param == "asynchronous")
        with context.as_default():
            result = pytfc.function(build)() if request.param == "function" else build()
            context.wait()
            return result if result is None else result.numpy()

    return in_session if request.param == "session" else in_context


def test_reads_in_the_folder(run, folder):
    ways = "model/assets/words model/inner model/absolute/words alias/inner ./model//assets/../inner"
    for path in *ways.split(), f"{folder}/inner", f"file://{folder}/inner", "model/up/model/inner":
        assert run(lambda path=path: ops.ReadFile(path)) == b"model/assets"
    assert run(lambda: ops.MatchingFiles("model/*/w*")).tolist() == [
        b"model/absolute/words",
        b"model/assets/words",
    ]
    assert run(lambda: ops.RestoreV2("model/assets/c", ["x"], [""], dtypes=[pytfc.float32])[0]) == 1
    with pytest.raises(NotFoundError):
        run(lambda: ops.ReadFile("model/absent"))


def test_reads_nowhere_else(run, folder):
    ways = """private/words private/absent model2/words model/../private/words
        model/assets/../../private/words
        model/out model/up/private/words model/dangling model/there_and_back model/loop model/pipe
        private/../model/inner model/absolute/../../private/words . other://model/inner"""
    for path in *ways.split(), f"{folder.parent}/private/words", f"file://{folder}/out", "":
        with pytest.raises(PermissionDeniedError, match="Confined mode"):
            run(lambda path=path: ops.ReadFile(path))


def test_a_pattern_does_not_look_through_links(run):
    assert not run(lambda: ops.MatchingFiles("model/u*/private/*")).size


def table_from(path):
    table = ops.HashTableV2(key_dtype=pytfc.string, value_dtype=pytfc.int64)
    return ops.InitializeTableFromTextFileV2(table, path, key_index=-2, value_index=-1)


FORBIDDEN = {
    "pattern": lambda: ops.MatchingFiles("*/words"),
    "pattern_above": lambda: ops.MatchingFiles("model/../*"),
    "restore": lambda: ops.RestoreV2("private/c", ["x"], [""], dtypes=[pytfc.float32])[0],
    "table": lambda: table_from("private/words"),
    "write": lambda: ops.WriteFile("model/assets/words", "spoilt"),
    "write_new": lambda: ops.WriteFile("model/new/file", "text"),
    "save": lambda: ops.SaveV2("model/assets/c", ["y"], [""], [ops.Neg(1.0)]),
    "merge": lambda: ops.MergeV2Checkpoints(["model/assets/c"], "model/moved"),
    "summary": lambda: ops.CreateSummaryFileWriter(ops.SummaryWriter(), "model", 1, 1, ".log"),
    "print": lambda: ops.PrintV2("text", output_stream="file://model/assets/words"),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_every_op_that_uses_files_is_held(run, name, tmp_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    with pytest.raises(PermissionDeniedError, match="Confined mode"):
        run(FORBIDDEN[name])
    assert contents() == before
    FORBIDDEN[name]()  # The same thread is free again.


def test_prints_nothing(run, capfd):
    run(lambda: ops.PrintV2("text", output_stream="stdout"))
    assert capfd.readouterr() == ("", "")


def test_a_loaded_model_has_its_own_folder(folder):
    assert pytfc.load(folder, files="private")("private/words")["text"] == b"private"
    for path in folder, "alias", "model/saved_model.pbtxt":
        model = pytfc.load(path, confined=True)
        assert model("model/inner")["text"] == b"model/assets"
        with pytest.raises(PermissionDeniedError):
            model("private/words")


@pytest.mark.parametrize("convert", [str, pytfc.tensor], ids=["arrays", "tensors"])
def test_by_default_a_model_reads_its_own_files_through_links(folder, convert):
    model = pytfc.load("alias")
    for path, text in ("model/inner", b"model/assets"), (f"{folder}/out", b"private"):
        assert model(convert(path))["text"].item() == text
    for path in "private/words", "model/../private/words", "model/up/../words", "model2/words":
        with pytest.raises(PermissionDeniedError, match="files="):
            model(convert(path))


def test_nothing_runs_a_model_outside_its_session(folder):
    model = pytfc.load(folder, confined=True)
    for use in (
        lambda: model(pytfc.tensor("private/words")),
        lambda: pytfc.function(lambda: model("private/words"))(),
        lambda: model.save("copy"),
    ):
        with pytest.raises(PermissionDeniedError, match="confined"):
            use()


@pytest.mark.parametrize("asset", ["../../private/words", "../out"])
def test_an_asset_outside_is_refused(folder, asset):
    (folder / "saved_model.pbtxt").write_text(READER % asset)
    pytfc.load(folder, files="private")
    with pytest.raises(PermissionDeniedError):
        pytfc.load(folder, confined=True)


@pytest.mark.parametrize("pattern", ["saved_model.pb", "variables", "variables/*.index", "variables/*.data*"])
def test_the_models_own_files_may_not_be_links_to_others(tmp_path, pattern):
    copy = shutil.copytree(programs.DIGITS, tmp_path / "digits")
    assert pytfc.load(copy, confined=True).variables
    (part,) = copy.glob(pattern)
    part.symlink_to(part.rename(tmp_path / "private" / part.name))
    pytfc.load(copy)
    with pytest.raises(PermissionDeniedError):
        pytfc.load(copy, confined=True)


def test_a_version_may_not_be_a_link_to_another_model(tmp_path):
    (tmp_path / "model2/1").symlink_to("../model")
    with pytest.raises(PermissionDeniedError):
        pytfc.load("model2", confined=True)


def test_a_frozen_graph_has_no_folder(folder):
    with (graph := pytfc.Graph()).as_default():
        ops.ReadFile(ops.Placeholder(dtype=pytfc.string, shape=[]))
    (folder / "frozen.pb").write_bytes(graph.to_graph_def())
    with pytest.raises(PermissionDeniedError, match="no folder"):
        pytfc.load(folder / "frozen.pb", confined=True)("model/inner")


def test_options_stay_confined_after_a_failure_and_a_new_config():
    options = ffi.gc(lib.TFE_NewContextOptions(), lib.TFE_DeleteContextOptions)
    with pytfc.Status() as status:
        lib.TFC_ContextOptionsConfine(options, b"absent", status.pointer)
        assert lib.TF_GetCode(status.pointer) == lib.TF_NOT_FOUND
        lib.TFE_ContextOptionsSetConfig(options, b"", 0, status.pointer)
        context = ffi.gc(lib.TFE_NewContext(options, status.pointer), lib.TFE_DeleteContext)
        text = b"cluster { job { name: 'w' tasks { value: '127.0.0.1:0' } } } job_name: 'w' protocol: 'grpc'"
        server = ffi.gc(lib.TFE_GetServerDef(text, status.pointer), lib.TF_DeleteBuffer)
        lib.TFE_ContextSetServerDef(context, 0, server.data, server.length, status.pointer)
        assert lib.TF_GetCode(status.pointer) == lib.TF_PERMISSION_DENIED
        lib.TFE_EnableCollectiveOps(context, server.data, server.length, status.pointer)
        assert lib.TF_GetCode(status.pointer) == lib.TF_PERMISSION_DENIED


@pytest.mark.parametrize(
    "command", [["run"], ["bench", "--seconds=0.01"], ["show", "--dot", "--plan"]], ids=lambda c: c[0]
)
def test_the_commands_that_run_a_model(command, capsys):
    np.save("path.npy", np.array("private/words"))
    assert cli.main([command[0], "model", "path.npy", *command[1:], "--files=private"]) == 0
    assert cli.main([command[0], "model", "path.npy", *command[1:], "--confined"]) != 0
    assert "Confined mode" in capsys.readouterr().err
