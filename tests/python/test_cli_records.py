"""Tables, records, lines and literal values as inputs of `pytfc run`, and rows as its output."""

import csv
import gzip
import io
import json
import os
import struct
import sys
import tracemalloc
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

from pytfc import ops
from python.graphs import write_graph

PEOPLE = [
    {"age": 20.5, "city": 'New York, "NY"', "zip": 10001},
    {"age": 1234.25, "city": "Zürich", "zip": 2**60 + 1},
]
CLEAN = 'age,city,zip\n20.5,"New York, ""NY""",10001\n1234.25,Zürich,1152921504606846977\n'
SEMICOLONS = 'age;city;zip\n20,5;"New York, ""NY""";10.001\n1.234,25;Zürich;1152921504606846977\n'
LINES = "".join(f"{json.dumps(person)}\n" for person in PEOPLE)


@pytest.fixture
def people(tmp_path):
    specs = {"age": ("float32", [None, 1]), "city": ("string", [None]), "zip": ("int64", [None])}
    return write_graph(tmp_path / "people.pb", lambda age, **rest: {"age": age[:, 0], **rest}, **specs)


@pytest.fixture
def echo(tmp_path):
    return write_graph(tmp_path / "echo.pb", text=("string", [None]))


def predictions(command, *words):
    return json.loads(command("run", *words))["predictions"]


def write(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name


SAME = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "german.csv": SEMICOLONS,
    "declared.csv": f"sep=;\n{SEMICOLONS}",
    "titles.csv": f"Customers by age,,\n,,\n{CLEAN},,\n\n",
    "header.csv": CLEAN.replace("age,city,zip", " Age ,CITY,Zip"),
    "padded.csv": CLEAN.replace("age,city,zip", "age, city, zip").replace("5,", "5, "),
    "more.csv": 'zip,id,city,age,\n10001.0,a,"New York, ""NY""",2.05E+01,\n'
    '1152921504606846977,b,Zürich,"1,234.25",\n',
    "twice.csv": CLEAN.replace("\n1234", "\nage,city,zip\n1234"),
    "tabs.tsv": 'age\tcity\tzip\n20.5\tNew York, "NY"\t10001\n1\u202f234.25\tZürich\t1152921504606846977',
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": f"\ufeff{LINES}\n",
    "lines.json": LINES,
    "records.json": json.dumps([{**person, "id": 1} for person in PEOPLE], indent=2).encode("utf-16"),
    "request.json": json.dumps({"instances": PEOPLE, "remarks": "checked"}),
    "more.json": json.dumps({"instances": [{**person, "id": 1} for person in PEOPLE]}),
    "no_suffix": LINES,
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_to_save_a_table_gives_the_same_rows(command, people, name):
    expected = [{f"{key}_out": value for key, value in person.items()} for person in PEOPLE]
    assert predictions(command, people, write(name, SAME[name])) == expected


# Each file, what its error says, and any options with which it can be read.
UNCLEAR = {
    "latin.csv": (CLEAN.encode("cp1252"), "line 3 is not UTF-8", "--encoding=cp1252"),
    "wide.tsv": (SAME["tabs.tsv"].encode("utf-16"), "line 1 is not UTF-8", "--encoding=utf-16"),
    "comma.csv": ('age,city,zip\n"1,234",a,1', "row 2, column age: '1,234' could be 1234 or", "--decimal=,"),
    "point.csv": ("age;city;zip\n1.234;a;1", "row 2, column age: '1.234' could be", "--decimal=."),
    "renamed.csv": ("years,city,zip\n1,a,1", "row 2: No value was given for 'age'", "--column=age=years"),
    "quote.tsv": ('age\tcity\tzip\n1\t"Big" Apple\t1', "row 2 has a quote", "--no-quotes"),
    "mixed.csv": ("age;city;zip\n1,5;a;1\n1.5;a;1", "row 3, column age: '1.5' is not a number with"),
    "open.csv": ('age,city,zip\n1,a,1\n1,"b,1\n1,c,1\n', "row 3 has a quote"),
    "long.csv": ("age,city,zip\n1,a,1\n1,New York, NY,1", "row 3 has 4 cells"),
    "short.csv": ("age,zip,city\n1,1", "row 2 has 2 cells"),
    "blank.csv": ("age,city,zip\n\n,a,1", "row 3, column age: it is empty"),
    "error.csv": ("age,city,zip\n#N/A,a,1", "row 2, column age: '#N/A' is not a number"),
    "fraction.csv": ("age,city,zip\n1,a,1.5", "row 2: Input 'zip'"),
    "huge.csv": ("age,city,zip\n1e999,a,1", "row 2, column age: '1e999' is out of range"),
    "double.csv": ("age,city,zip,age\n1,a,1,2", "two columns for the input age"),
    "headless.csv": ("1,a,1", "No header names the column"),
    "empty.csv": ("", "The file is empty"),
    "header.csv": ("age,city,zip\n", "no row to run"),
    "sheet.xlsx": (b"PK\3\4", "Save this table as CSV"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "The file is damaged"),
    "cut.jsonl": (LINES[:-5], "on line 2"),
    "lacking.jsonl": (LINES + '{"age": 1, "city": ""}', "line 3: No value was given for 'zip'"),
    "null.json": ('[{"age": null, "city": "", "zip": 1}]', "record 1: Input 'age'"),
    "lines": (CLEAN, "Give its --input-format", "--input-format=csv"),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_an_unclear_file_names_the_row_and_the_cause(command, people, name):
    contents, text, *options = UNCLEAR[name]
    message = command("run", people, write(name, contents), "-o", write("out.csv", "earlier"), code=1)
    assert (name in message, text in message, Path("out.csv").read_text()) == (True, True, "earlier"), message
    if options:
        assert predictions(command, people, name, *options)


def test_texts_by_line_by_column_or_whole(command, echo, monkeypatch):
    texts = ["great, movie", "", " 007\x0c\u2028"]
    write("t.txt", "\r\n".join(texts) + "\r\n\r\n")
    write("t.csv", 'review\n"great, movie"\n""\n\n 007\x0c\u2028\n')
    assert predictions(command, echo, "t.txt") == texts
    assert predictions(command, echo, "t.csv", "--column", "text=review") == texts
    assert predictions(command, echo, write("t.jsonl", "\n".join(map(json.dumps, texts)))) == texts
    assert "--column" in command("run", echo, "t.csv", code=1)
    whole = json.loads(command("run", echo, "t.txt", "--input-format", "bytes"))
    assert whole == {"outputs": [Path("t.txt").read_bytes().decode()]}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\nb\n")))
    assert predictions(command, echo, "t.txt", "-", "--input-format", "text") == [*texts, "a", "b"]


def test_text_stays_text_in_the_output(command, echo):
    texts = ["=1+1", "@x", "-2", "007", 'a,"b"\nc', "é\u2028"]
    write("t.json", json.dumps([{"text": text} for text in texts]))
    command("run", echo, "t.json", "-o", "out.csv")
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)]
    assert cells == ["text_out", "'=1+1", "'@x", "'-2", *texts[3:]]
    lines = command("run", echo, "t.json", "--output-format", "jsonl")
    assert ([json.loads(line)["text_out"] for line in lines.splitlines()], "é" in lines) == (texts, True)
    write("binary.json", '{"instances": [{"b64": "_wA"}]}')
    assert predictions(command, echo, "binary.json") == [{"b64": "/wA="}]
    assert "binary strings" in command("run", echo, "binary.json", "-o", "out.csv", code=1)


def test_vectors_in_and_out(command):
    model = write_graph(Path("vectors.pb"), x=("float32", [None, 2]))
    for name, contents in {
        "cells.csv": 'id,x\na,"[1.5, 2]"\nb,"[3, 4]"',
        "elements.csv": "x[1],id,x[0]\n2,a,1.5\n4,b,3",
        "matrix.csv": "1.5,2\n3,4",
        "named.csv": "width;height\n1,5;2\n3;4",
        "numbers.txt": "1.5 2\n\n3\t4",
        "lists.jsonl": "[1.5, 2]\n[3, 4]",
    }.items():
        written = command("run", model, write(name, contents), "--output-format", "csv")
        assert written == '"x_out[0]","x_out[1]"\n1.5,2.0\n3.0,4.0\n', name
    assert "No header names" in command("run", model, write("wide.csv", "a,b,c\n1,2,3"), code=1)


def test_literal_values(command, people, echo):
    outputs = json.loads(command("run", people, "age=[1,2]", "zip=7", "--value", 'city=a="b"'))["outputs"]
    assert outputs == {"age_out": [1, 2], "city_out": ['a="b"'], "zip_out": [7]}
    rows = predictions(command, people, write("t.csv", "age,zip\n1,5\n2,5"), 'city="Rome"', "--value=zip=7")
    assert rows == [{"age_out": age, "city_out": "Rome", "zip_out": 7} for age in (1, 2)]
    assert "--value text=TEXT" in command("run", echo, "text=great movie", code=1)


def test_one_record_is_a_batch_of_one(command, people):
    outputs = json.loads(command("run", people, write("one.json", json.dumps(PEOPLE[0]))))["outputs"]
    assert outputs == {f"{key}_out": [value] for key, value in PEOPLE[0].items()}
    assert command("run", people, "one.json", "--output-format", "npz", "-o", os.devnull) == ""


def test_files_for_different_inputs_go_side_by_side(command):
    model = write_graph(Path("sum.pb"), lambda a, b: {"sum": a + b}, a=("int32", [None]), b=("int32", [None]))
    write("a.txt", "1\n1\n1")
    write("b.txt", "1\n2")
    files = "a=a.txt", "b=b.txt"
    assert "a.txt, line 3: b.txt has ended" in command("run", model, *files, "-o", "out.npy", code=1)
    assert predictions(command, model, *files, f"b={write('c.txt', '3')}") == [2, 3, 4]


def test_batches_follow_the_size_the_shapes_and_the_model(command):
    def with_size(x):
        return {"first": x[:, 0], "size": ops.Fill(ops.Shape(x)[:1], ops.Shape(x)[0])}

    write("rows.jsonl", "[1]\n[2]\n[3]\n[4, 0]\n[5, 0]")
    for shape, options, sizes in [
        ([None, None], ["--batch", 2], [2, 2, 1, 2, 2]),
        ([4, None], [], [4] * 5),
        ([1, None], [], [1] * 5),
    ]:
        model = write_graph(Path("sizes.pb"), with_size, x=("int32", shape))
        command("run", model, "rows.jsonl", *options, "-o", "out.npz")
        assert {key: value.tolist() for key, value in np.load("out.npz").items()} == {
            "first_out": [1, 2, 3, 4, 5],
            "size_out": sizes,
        }
    total = write_graph(Path("total.pb"), lambda x: {"y": ops.Sum(x, [0, 1])}, x=("int32", [None, None]))
    assert predictions(command, total, "rows.jsonl") == [1, 2, 3, 4, 5]
    flat = write_graph(Path("flat.pb"), lambda x: {"y": ops.Reshape(x, [-1])}, x=("int32", [None, None]))
    assert "line 4 to rows.jsonl, line 5: The output y_out" in command("run", flat, "rows.jsonl", code=1)
    assert predictions(command, flat, "rows.jsonl", "--no-batch") == [[1], [2], [3], [4, 0], [5, 0]]


def tfrecord(*records):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in records)


def test_tfrecord_files(command, people, echo):
    # TensorFlow 2.21 wrote this file, of one Example: age 20.5, city "Rome" and zip -7.
    stock = bytes.fromhex(
        "3c00000000000000c8b7a3520a3a0a0f0a03616765120812060a040000a4410a100a046369747912"
        "080a060a04526f6d650a150a037a6970120e1a0c0a0af9ffffffffffffffff01335ac041"
    )
    example = stock[12:-4]
    assert tfrecord(example) == stock
    write("a.tfrecord-00000-of-00001.gz", gzip.compress(stock * 2))
    rows = predictions(command, people, "a.tfrecord-00000-of-00001.gz")
    assert rows == [{"age_out": 20.5, "city_out": "Rome", "zip_out": -7}] * 2
    command(
        "run",
        echo,
        write("b.tfrecords", tfrecord(example, b"any", b"longer text")),
        "--batch=2",
        "-o",
        "b.npy",
    )
    assert np.load("b.npy").tolist() == [example, b"any", b"longer text"]
    for contents, text in {
        stock + stock[:-6]: "record 2 is cut short",
        stock + stock.replace(b"Rome", b"Roma"): "record 2 is damaged",
        tfrecord(b"any"): "record 1 holds no tf.train.Example",
    }.items():
        assert text in command("run", people, write("bad.tfrecord", contents), code=1)


@pytest.mark.parametrize(("source", "output"), [("csv", "jsonl"), ("json", "npz"), ("jsonl", "json")])
def test_memory_does_not_grow_with_the_file(command, echo, source, output):
    peaks, text = [], "word " * 200
    for count in 1500, 6000:
        record = json.dumps({"text": text})
        forms = {"csv": "text" + f"\n{text}" * count, "json": f"[{','.join([record] * count)}]"}
        write(f"in.{source}", forms.get(source, f"{record}\n" * count))
        tracemalloc.start()
        command("run", echo, f"in.{source}", "-o", f"out.{output}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert Path(f"out.{output}").stat().st_size > count * len(text)
    assert peaks[1] - peaks[0] < 4500 * len(text) / 10
