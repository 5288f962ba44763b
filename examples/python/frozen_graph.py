"""Builds a graph, runs it in a session, writes it as a GraphDef, and loads that file as a model."""

import tempfile
from pathlib import Path

import pytfc
from pytfc import ops

with pytfc.Graph() as graph, pytfc.Session(graph) as session, tempfile.TemporaryDirectory() as folder:
    points = ops.Placeholder(dtype=pytfc.float32, shape=[None, 2], name="points")
    lengths = ops.Sqrt(ops.Sum(points * points, 1), name="lengths")
    print(session.run(lengths, {points: [[3, 4], [5, 12]]}))

    path = Path(folder, "lengths.pb")
    path.write_bytes(graph.to_graph_def())
    print(pytfc.load(path)(points=[[8, 15]])["lengths"])
