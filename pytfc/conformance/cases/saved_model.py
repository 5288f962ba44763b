"""Checkpoints and SavedModels, which the cases write with the library's own SaveV2."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    FLOAT,
    INT32,
    INT64,
    STRING,
    Context,
    Graph,
    Session,
    buffer_bytes,
    func,
    graph_def,
    node_def,
    parsed,
    shape,
    tensor_value,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _save(c: Api, prefix: str, values: dict[str, Any], slices: list[str] | None = None) -> None:
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    Context(c).call("SaveV2", prefix, list(values), slices or [""] * len(values), tuple(values.values()))


def _read(c: Api, prefix: str, name: str) -> Any:
    return tensor_value(c, c.TF_CheckpointReaderGetTensor(c.TF_NewCheckpointReader(prefix), name))


def _flip_first_byte(path: Path) -> None:
    data = path.read_bytes()
    path.write_bytes(bytes([data[0] ^ 1]) + data[1:])


def _write_model(c: Api, folder: str = "model", device: str = "", saved_name: str = "w") -> Path:
    """y = x * w + offset, where w is restored and offset is set by the init op."""
    body = Graph(c)
    x = body.placeholder("x")
    graph = Graph(c)
    graph.add_function(body.to_function("same", [x], [body.op("Identity", x, device=device)]))
    w = graph.op("VarHandleOp", dtype=FLOAT, shape=shape(2), shared_name="w")
    offset, _ = graph.variable("offset", 0.0)
    graph.op("AssignVariableOp", offset, graph.const(0.5), name="initialize")
    restored = graph.op(
        "RestoreV2",
        graph.placeholder("file", STRING),
        graph.const([saved_name]),
        graph.const([""]),
        dtypes=[FLOAT],
    )
    graph.op("AssignVariableOp", w, restored, name="restore")
    config = _proto.encode("Config", {"allow_soft_placement": True})
    same = graph.op(
        "StatefulPartitionedCall", [graph.placeholder("x")], Tout=[FLOAT], f=func("same"), config_proto=config
    )
    product = graph.op("Mul", same, graph.op("ReadVariableOp", w, dtype=FLOAT))
    graph.op("Add", product, graph.op("ReadVariableOp", offset, dtype=FLOAT), name="y")
    buffer = c.TF_NewBuffer()
    c.TF_GraphToGraphDef(graph.pointer, buffer)
    meta_graph = {
        "meta_info_def": {"tags": ["serve", "cpu"]},
        "graph_def": buffer_bytes(c, buffer),
        "saver_def": {"filename_tensor_name": "file:0", "restore_op_name": "restore", "version": 2},
        "signature_def": {
            "serving_default": {
                "inputs": {"in": {"name": "x:0", "dtype": FLOAT}},
                "outputs": {"out": {"name": "y:0", "dtype": FLOAT}},
            },
            "__saved_model_init_op": {"outputs": {"__saved_model_init_op": {"name": "initialize"}}},
        },
    }
    _save(c, f"{folder}/variables/variables", {"w": [2.0, 3.0]})
    other = {"meta_info_def": {"tags": ["train"]}, "graph_def": graph_def(node_def("other", "NoOp"))}
    Path(folder, "saved_model.pb").write_bytes(
        _proto.encode("SavedModel", {"meta_graphs": [other, meta_graph]})
    )
    return Path(folder)


def _load(
    graph: Graph, folder: Path, tags: tuple[str, ...] = ("cpu", "serve"), meta_graph: Any = None
) -> Session:
    c = graph.c
    return Session(
        graph,
        c.TF_LoadSessionFromSavedModel(
            c.TF_NewSessionOptions(), None, str(folder), list(tags), len(tags), graph.pointer, meta_graph
        ),
    )


def _predict(c: Api, folder: Path) -> Any:
    graph = Graph(c)
    return _load(graph, folder).run([graph.find("y")], {graph.find("x"): 10.0})[0]


@case(each={"ascii": "model", "utf8": "modèle 模型"})
def restores_and_initializes(c: Api, folder: str) -> None:
    assert _predict(c, _write_model(c, folder)) == [20.5, 30.5]


@case()
def meta_graph_is_returned(c: Api) -> None:
    buffer = c.TF_NewBuffer()
    _load(Graph(c), _write_model(c), meta_graph=buffer)
    meta_graph = parsed(c, "MetaGraph", buffer)
    assert meta_graph["signature_def"]["serving_default"]["outputs"]["out"]["name"] == "y:0"
    assert "y" in [node["name"] for node in meta_graph["graph_def"]["node"]]


@case()
def tags_choose_the_meta_graph(c: Api) -> None:
    graph = Graph(c)
    folder = _write_model(c)
    (folder / "variables/variables.index").unlink()
    _load(graph, folder, ("train",))
    assert graph.names() == ["other"]


@case(each={"wrong": ("gpu",), "subset": ("serve",), "none": ()})
def tags_must_match_exactly(c: Api, tags: tuple[str, ...]) -> None:
    with c.fails(Code.NOT_FOUND) as failure:
        _load(Graph(c), _write_model(c), tags)
    assert failure.result is None


@case(each=["absent", "model/saved_model.pb", "model/variables"])
def path_is_not_a_model(c: Api, path: str) -> None:
    _write_model(c)
    with c.fails(Code.NOT_FOUND):
        _load(Graph(c), Path(path))


@case()
def graph_must_be_empty(c: Api) -> None:
    graph = Graph(c)
    graph.op("NoOp")
    with c.fails(Code.INVALID_ARGUMENT):
        _load(graph, _write_model(c))


@case()
def text_format(c: Api) -> None:
    Path("saved_model.pbtxt").write_text(
        """meta_graphs { meta_info_def { tags: "serve" } graph_def {  # A comment.
        node { name: "x" op: "Const"
        attr { key: "dtype" value { type: DT_INT32 } }
        attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: -7 } } } } } }"""
    )
    graph = Graph(c)
    assert _load(graph, Path(), ("serve",)).run([graph.find("x")]) == [-7]


@case()
def function_pinned_to_a_gpu_runs(c: Api) -> None:
    assert _predict(c, _write_model(c, device="/device:GPU:0")) == [20.5, 30.5]


@case()
def files_may_change_after_loading(c: Api) -> None:
    graph, folder = Graph(c), _write_model(c)
    session = _load(graph, folder)
    for path in folder.rglob("*.*"):
        path.write_bytes(b"")
    assert session.run([graph.find("y")], {graph.find("x"): 1.0}) == [[2.5, 3.5]]


@case()
def graph_may_grow_after_loading(c: Api) -> None:
    graph = Graph(c)
    session = _load(graph, _write_model(c))
    assert session.run([graph.op("Neg", graph.find("y"))], {graph.find("x"): 1.0}) == [[-2.5, -3.5]]


_DATA = "variables/variables.data-00000-of-00001"
_DAMAGE: dict[str, tuple[Code | None, Callable[[Path], Any]]] = {
    "cut_model": (None, lambda folder: os.truncate(folder / "saved_model.pb", 200)),
    "bad_checksum": (Code.DATA_LOSS, lambda folder: _flip_first_byte(folder / _DATA)),
    "cut_data": (None, lambda folder: os.truncate(folder / _DATA, 3)),
    "missing_shard": (Code.NOT_FOUND, lambda folder: (folder / _DATA).unlink()),
    "cut_index": (None, lambda folder: os.truncate(folder / "variables/variables.index", 20)),
}


@case(each=_DAMAGE)
def damage_is_an_error(c: Api, example: tuple[Code | None, Callable[[Path], Any]]) -> None:
    folder = _write_model(c)
    example[1](folder)
    with c.fails(example[0]) as failure:
        _load(Graph(c), folder)
    assert failure.result is None


@case()
def variable_missing_from_the_checkpoint(c: Api) -> None:
    with c.fails(Code.NOT_FOUND, "absent"):
        _load(Graph(c), _write_model(c, saved_name="absent"))


@case()
def variable_that_was_never_restored(c: Api) -> None:
    folder = _write_model(c)
    (folder / "variables/variables.index").unlink()
    with c.fails(Code.FAILED_PRECONDITION):
        _predict(c, folder)


@case()
def reader_lists_and_reads(c: Api) -> None:
    values = {"b/matrix": [[1.0, 2.0, 3.0]], "a": np.int64(7), "text": [b"", b"long" * 50]}
    _save(c, "ckpt", values)
    reader = c.TF_NewCheckpointReader("ckpt")
    names = [
        c.TF_CheckpointReaderGetVariable(reader, index) for index in range(c.TF_CheckpointReaderSize(reader))
    ]
    assert names == ["a", "b/matrix", "text"]
    assert [c.TF_CheckpointReaderHasTensor(reader, name) for name in ("a", "b")] == [1, 0]
    assert [c.TF_CheckpointReaderGetVariableDataType(reader, name) for name in names] == [
        INT64,
        FLOAT,
        STRING,
    ]
    assert [c.TF_CheckpointReaderGetVariableNumDims(reader, name) for name in names] == [0, 2, 1]
    dims = c.new("int64_t[2]")
    c.TF_CheckpointReaderGetVariableShape(reader, "b/matrix", dims, 2)
    assert list(dims) == [1, 3]
    assert {name: _read(c, "ckpt", name) for name in names} == values


@case()
def reader_mistakes(c: Api) -> None:
    with c.fails(Code.NOT_FOUND) as failure:
        c.TF_NewCheckpointReader("ckpt")
    assert failure.result is None
    _save(c, "ckpt", {"a": [1, 2]})
    with c.fails(Code.NOT_FOUND):
        _read(c, "ckpt", "b")
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_CheckpointReaderGetVariableShape(c.TF_NewCheckpointReader("ckpt"), "a", [0, 0], 2)
    _flip_first_byte(Path("ckpt.data-00000-of-00001"))
    with c.fails(Code.DATA_LOSS):
        _read(c, "ckpt", "a")


@case(stock="aborts")
def reader_given_an_unknown_name_or_index(c: Api) -> None:
    _save(c, "ckpt", {"a": 1})
    reader = c.TF_NewCheckpointReader("ckpt")
    assert (
        c.TF_CheckpointReaderGetVariableDataType(reader, "b"),
        c.TF_CheckpointReaderGetVariable(reader, 1),
    ) == (0, None)
    assert c.TF_CheckpointReaderGetVariableNumDims(reader, "b") == -1
    with c.fails(None):
        c.TF_CheckpointReaderGetVariableShape(reader, "b", None, 0)


@case()
def sliced_variable_in_two_shards(c: Api) -> None:
    _save(c, "parts/top", {"m": [[1, 2]]}, ["3 2 0,1:-"])
    _save(c, "parts/bottom", {"m": [[3, 4], [5, 6]]}, ["3 2 1,2:-"])
    context = Context(c)
    context.call("MergeV2Checkpoints", ["parts/top", "parts/bottom"], "./ckpt")
    assert Path("ckpt.data-00001-of-00002").exists()
    assert _read(c, "ckpt", "m") == [[1, 2], [3, 4], [5, 6]]
    assert context.value("RestoreV2", "ckpt", ["m"], ["3 2 0,2:1,1"], dtypes=[INT32]) == [[2], [4]]
