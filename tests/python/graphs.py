"""Small frozen graphs, built with pytfc itself."""

import pytfc
from pytfc import ops


def write_graph(path, compute=lambda **inputs: inputs, **specs):
    """`specs` has a (dtype, shape) for each input. `compute` gives a dict, whose keys get "_out" as names."""
    with pytfc.Graph() as graph:
        inputs = {
            key: ops.Placeholder(dtype=dtype, shape=shape, name=key) for key, (dtype, shape) in specs.items()
        }
        for key, value in compute(**inputs).items():
            ops.Identity(value, name=f"{key}_out")
        path.write_bytes(graph.to_graph_def())
    return path
