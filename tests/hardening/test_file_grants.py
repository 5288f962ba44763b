"""By default a loaded model reads only its own files, and writes none."""

import re
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import cli, ops
from pytfc._model._confinement import FILE_OPS
from pytfc.errors import NotFoundError, PermissionDeniedError
from support import libraries

REFUSAL = "files=.*--files"


def read_table(path):
    table = ops.HashTableV2(key_dtype=pytfc.string, value_dtype=pytfc.int64, use_node_name_sharing=True)
    return ops.InitializeTableFromTextFileV2(table, path, key_index=-2, value_index=-1)


STRINGS = {"output_types": [pytfc.string], "output_shapes": [[]]}


def first_of(dataset):
    return ops.DatasetToSingleElement(ops.TakeDataset(dataset, 1, **STRINGS), **STRINGS)


def cache_in(path):
    cached = ops.CacheDataset(ops.TensorDataset([path], output_shapes=[[]]), ops.Add(path, "2"), **STRINGS)
    return first_of(cached)


USES = {
    "lines": lambda path: first_of(ops.TextLineDataset(path, "", 0)),
    "records": lambda path: first_of(ops.FixedLengthRecordDataset(path, 0, 2, 0, 0)),
    "cache": cache_in,
    "read": ops.ReadFile,
    "pattern": ops.MatchingFiles,
    "restore": lambda path: ops.RestoreV2(path, ["x"], [""], dtypes=[pytfc.float32]),
    "table": read_table,
    "write": lambda path: ops.WriteFile(path, "new"),
    "save": lambda path: ops.SaveV2(path, ["x"], [""], [ops.Neg(1.0)]),
    "merge": lambda path: ops.MergeV2Checkpoints(ops.Pack([path]), "private/merged"),
    "summary": lambda path: ops.CreateSummaryFileWriter(ops.SummaryWriter(), "private", 1, 1, ".log"),
    "print": lambda path: ops.PrintV2("text", output_stream="file://private/words"),
    "inner function": lambda path: pytfc.function(lambda inner: ops.ReadFile(inner))(path),
}
CALLS = {
    "arrays": lambda model, path: model(path),
    "tensors": lambda model, path: model(pytfc.tensor(path)),
    "traced": lambda model, path: pytfc.function(lambda: model(path))(),
}


@pytest.fixture(autouse=True)
def private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "private", "private2":
        ops.SaveV2(f"{name}/words", ["x"], [""], [1.0])
        (tmp_path / name / "words").write_text("secret")
    return tmp_path / "private"


def load_graph(use, **options):
    with pytfc.Graph() as graph:
        path = ops.Placeholder(dtype=pytfc.string, shape=[], name="path")
        use(path)
        with graph.control_dependencies([graph.operations[-1]]):
            ops.Identity(path, name="done")
        definition = graph.to_graph_def()
    Path("graph.pb").write_bytes(definition)
    return pytfc.load("graph.pb", inputs=["path"], outputs=["done"], **options)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("use", USES)
def test_every_use_of_files_needs_a_grant(use, call, private):
    def contents():
        return {path: path.read_bytes() for path in private.iterdir()}

    before = contents()
    for files in (), "private2":
        with pytest.raises(PermissionDeniedError, match=REFUSAL):
            CALLS[call](load_graph(USES[use], files=files), "private/words")
    assert contents() == before
    CALLS[call](load_graph(USES[use], files=["private2", private]), "private/words")


def test_each_kernel_that_uses_files_is_marked_in_functions():
    sources = "".join(path.read_text() for path in (libraries.ROOT / "c_api/ops").rglob("*.c"))
    kernels = re.findall(r"Status \*(\w+)\(OpContext \*ctx\) \{\n((?:  .*\n|\n)*)\}", sources)
    assert all("CONFINE_AS_MARKED" in body for _, body in kernels if "op_path(" in body)
    marked = "|".join(name for name, body in kernels if "CONFINE_AS_MARKED" in body)
    rows = re.findall(rf'\{{"(\w+)",\s+\w+,\s+(?:{marked})\b', sources)
    assert set(rows) >= {"ReadFile", "SaveV2"}
    assert {row.encode() for row in rows} <= set(FILE_OPS)


def test_a_grant_ends_at_its_folder(private):
    (private / "out").symlink_to("../private2")
    model = load_graph(USES["write"], files="private")
    for path in "private/out/words", "private/../private2/words", "private2/words", "other://private/words":
        with pytest.raises(PermissionDeniedError, match=REFUSAL):
            model(path)
    model("private2/../private/new/file")
    load_graph(USES["write"], files="/")("private/out/new")
    assert (private / "new/file").read_text() == (private / "out/new").read_text() == "new"
    with pytest.raises(NotFoundError, match="absent"):
        load_graph(USES["write"], files="absent")
    with pytest.raises(ValueError, match="confined"):
        load_graph(USES["write"], files="private", confined=True)


def test_a_model_still_prints(capfd):
    load_graph(lambda path: ops.PrintV2(path, output_stream="stdout"))("words")
    assert capfd.readouterr().out == "words\n"


def test_commands_take_grants(capsys):
    load_graph(USES["read"])
    np.save("path.npy", np.array("private/words"))
    command = ["run", "graph.pb", "path.npy", "--inputs=path", "--outputs=done"]
    assert cli.main(command) == 1
    assert re.search(REFUSAL, capsys.readouterr().err)
    assert cli.main([*command, "--files", "private2", "--files", "private"]) == 0
