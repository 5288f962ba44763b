"""The process that differentiates a case on our library, by tape and in a graph, through the C ABI.

A case's first steps give its sources, one for each direction. Its targets are (step, output) pairs.
"""

import functools
import sys

from support import worker
from support.signatures import CODES
from support.worker import Failed, ffi


def attempt(function):
    try:
        return function()
    except Failed as failure:
        return failure.args


class Differentiator(worker.Library):
    def handle(self, array):
        return self.owned(self.call("TFE_NewTensorHandle", self.to_tensor(array)), "TFE_DeleteTensorHandle")

    def values(self, handles):
        return [
            self.resolve(self.owned(item, "TFE_DeleteTensorHandle")) if item else None for item in handles
        ]

    def run_watched(self, steps, targets, count, watch):
        handles = {}
        for index, step in enumerate(steps):
            handles[index] = self.eager_step(step, handles)
            if index < count:
                watch(index, handles[index][0])
        return [handles[i][0] for i in range(count)], [handles[step][output] for step, output in targets]

    def rules(self, ops):
        return {op: self.lib.TFC_OpHasGradient(op.encode()) for op in ops}

    def new_tape(self):
        tape = self.owned(self.call("TFC_NewTape", self.context, False, False), "TFC_DeleteTape")
        self.call("TFC_TapeBegin", tape)
        return tape

    def tape_gradient(self, tape, targets, seeds, sources):
        self.call("TFC_TapeEnd", tape)
        found = ffi.new("TFE_TensorHandle *[]", len(sources))
        self.call(
            "TFC_TapeGradient",
            tape,
            targets,
            len(targets),
            [*map(self.handle, seeds)],
            sources,
            len(sources),
            found,
        )
        return list(found)

    def by_tape(self, steps, targets, seeds, directions, wanted):
        self.run_eagerly([])

        def reverse(order):
            tapes = [self.new_tape() for _ in range(order)]
            xs, ys = self.run_watched(
                steps,
                targets,
                len(directions),
                lambda _, x: [self.call("TFC_TapeWatch", tape, x) for tape in tapes],
            )
            found = self.tape_gradient(tapes[-1], ys, seeds, xs)
            if order == 1:
                return self.values(found)
            connected = [
                i for i, item in enumerate(found) if item and self.owned(item, "TFE_DeleteTensorHandle")
            ]
            return self.values(
                self.tape_gradient(
                    tapes[0], [found[i] for i in connected], [directions[i] for i in connected], xs
                )
            )

        def forward():
            accumulator = self.owned(self.call("TFC_NewAccumulator", self.context), "TFC_DeleteAccumulator")
            self.call("TFC_AccumulatorBegin", accumulator)
            _, ys = self.run_watched(
                steps,
                targets,
                len(directions),
                lambda i, x: self.call("TFC_AccumulatorWatch", accumulator, x, self.handle(directions[i])),
            )
            self.call("TFC_AccumulatorEnd", accumulator)
            return self.values([self.call("TFC_AccumulatorTangent", accumulator, y) for y in ys])

        ways = {"first": lambda: reverse(1), "second": lambda: reverse(2), "forward": forward}
        return {name: attempt(ways[name]) for name in wanted}

    def fetch(self, graph, ports, feeds):
        if not any(ports):
            return ports
        options = self.owned(self.lib.TF_NewSessionOptions(), "TF_DeleteSessionOptions")
        session = self.call("TF_NewSession", graph, options)
        self.cleanup.callback(self.call, "TF_DeleteSession", session)
        present, null = [port for port in ports if port], ffi.NULL
        fed = list(feeds), [*map(self.to_tensor, feeds.values())], len(feeds)
        tensors = ffi.new("TF_Tensor *[]", len(present))
        self.call("TF_SessionRun", session, null, *fed, present, tensors, len(present), null, 0, null)
        arrays = map(self.to_array, tensors)
        return [next(arrays) if port else None for port in ports]

    def derive(self, name, graph, xs, ys, seeds, directions):
        """The ports of the values, or of one kind of their derivatives."""

        def constant(array):
            attrs = {"dtype": ("type", False, CODES[array.dtype]), "value": ("tensor", False, array)}
            return self.add_node(graph, "Const", [], attrs), 0

        def add(function, ys, given, count):
            found = ffi.new("TF_Output[]", count)
            self.call(function, graph, ys, len(ys), xs, len(xs), [*map(constant, given)], found)
            return [(port.oper, port.index) if port.oper else None for port in found]

        if name in ("values", "forward"):
            return ys if name == "values" else add("TFC_AddTangents", ys, directions, len(ys))
        found = add("TFC_AddGradients", ys, seeds, len(xs))
        if name == "first":
            return found
        connected = [i for i, port in enumerate(found) if port]
        return add(
            "TFC_AddGradients", [found[i] for i in connected], [directions[i] for i in connected], len(xs)
        )

    def in_graph(self, steps, targets, seeds, directions, wanted):
        def run(name):
            graph, nodes = self.build(steps, lambda array, _: array)
            xs, ys = (
                [(node, 0) for node in nodes[: len(directions)]],
                [(nodes[step], i) for step, i in targets],
            )
            return self.fetch(graph, self.derive(name, graph, xs, ys, seeds, directions), {})

        return {name: attempt(functools.partial(run, name)) for name in wanted}

    def in_imported_graph(self, graph_def, source, x, seed, direction, wanted):
        """Node "x" is fed, and "y" is the target. It is fetched along with each derivative."""

        def run(name):
            graph, _ = self.build([], None)
            options = self.owned(self.lib.TF_NewImportGraphDefOptions(), "TF_DeleteImportGraphDefOptions")
            buffer = self.owned(self.lib.TF_NewBufferFromString(graph_def, len(graph_def)), "TF_DeleteBuffer")
            self.call("TF_GraphImportGraphDef", graph, buffer, options)
            fed, start, y = (
                (self.lib.TF_GraphOperationByName(graph, node.encode()), 0) for node in ("x", source, "y")
            )
            return self.fetch(
                graph, [*self.derive(name, graph, [start], [y], [seed], [direction]), y], {fed: x}
            )[:1]

        return {name: attempt(functools.partial(run, name)) for name in wanted}


if __name__ == "__main__":
    worker.main(sys.argv[1], Differentiator)
