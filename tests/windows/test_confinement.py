"""No spelling of a path leads a confined model out of its folder. All the files are the test's own."""

import pytest

import pytfc
from pytfc import ops
from pytfc.errors import PermissionDeniedError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "model", "model2", "private":
        (tmp_path / name).mkdir()
        (tmp_path / name / "words").write_text(name)
    return tmp_path / "model"


def read_confined(path):
    with pytfc.Context(confined="model").as_default():
        return ops.ReadFile(path).item()


def test_each_spelling(folder, spell):
    assert read_confined(spell(folder / "words")) == b"model"
    for other in "model2", "private":
        with pytest.raises(PermissionDeniedError):
            read_confined(spell(folder.with_name(other) / "words"))


@pytest.mark.parametrize(
    "path",
    [
        "model\\..\\private\\words",
        "model/absent\\..\\../private/words",
        "\\\\?\\{folder}\\..\\private\\words",
        "\\\\.\\{folder}\\..\\private\\words",
        "//?/{folder}/../private/words",
        "model\\NUL",
        "NUL",
    ],
)
def test_ways_out(folder, path):
    with pytest.raises(PermissionDeniedError):
        read_confined(path.format(folder=folder))


@pytest.mark.parametrize("everywhere", [False, True])
def test_grants(tmp_path, spell, everywhere):
    with pytfc.Graph() as graph:
        path = ops.Placeholder(dtype=pytfc.string, shape=[], name="path")
        ops.WriteFile(path, "new")
        with graph.control_dependencies([graph.operations[-1]]):
            ops.Identity(path, name="done")
        (tmp_path / "model/graph.pb").write_bytes(graph.to_graph_def())
    grant = "/" if everywhere else "model2"
    model = pytfc.load("model/graph.pb", inputs=["path"], outputs=["done"], files=[grant])
    model(spell(tmp_path / "model2/words"))
    assert (tmp_path / "model2/words").read_text() == "new"
    if everywhere:
        model(spell(tmp_path / "private/words"))
    else:
        with pytest.raises(PermissionDeniedError):
            model(spell(tmp_path / "private/words"))
    assert (tmp_path / "private/words").read_text() == ("new" if everywhere else "private")
