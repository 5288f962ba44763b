"""Builds nodes that, added to a graph, let a session fetch and feed the tensors inside its functions.

The calls on the way to such a tensor are inlined. A loop or a branch is copied with one more value that
passes through it: a list that collects the fetched tensor, or the value that is fed. The new nodes share the
graph's placeholders, constants and variables, and any libtensorflow can import them.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from pytfc._binding import _attrs
from pytfc._graph._editable import Body, Edge, Node, NodePath
from pytfc._graph._frames import Frames
from pytfc._graph._graph import Graph
from pytfc._graph._inner import LOOPS, PREFIX, InnerTensor, InnerTensors, callees, is_call
from pytfc.dtypes import DType

_INT = DType.int32


class Exposure(NamedTuple):
    graph_def: bytes
    """To be imported under `prefix`, with each of `shared` mapped to the graph's tensor of that name."""
    prefix: str
    shared: list[str]
    fetches: list[str]
    feeds: list[str]
    lengths: dict[str, str]
    """For each fetch that is flattened, the tensor that counts the elements of each execution."""

    def add_to(self, graph: Graph) -> None:
        input_map = {name: graph.output(name) for name in self.shared}
        graph.import_graph_def(self.graph_def, prefix=self.prefix, input_map=input_map)
        graph._exposures.append(self)


class _Wanted(NamedTuple):
    tensor: InnerTensor
    is_fed: bool = False
    is_flattened: bool = False

    @property
    def carrier_type(self) -> DType:
        return self.tensor.dtype if self.is_fed else DType.variant

    def push(self, body: Body, value: Edge, items: Edge) -> Edge:
        """The list `items`, with the tensor's value added to it."""
        dtype = self.tensor.dtype
        if self.is_flattened:
            shape = body.constant([-1])
            body.nodes[shape.node].controls.append(value.node)  # This keeps it in the value's frame.
            value = Edge(body.add("flat", "Reshape", [value, shape], T=dtype).name)
        return Edge(body.add("collect", "TensorListPushBack", [items, value], element_dtype=dtype).name)


class _Inlined(NamedTuple):
    edges: dict[tuple[NodePath, int], Edge]
    """The tensors that were asked for, and that now lie in the body itself."""
    effects: list[str]
    """For each call that was inlined, a node that follows its side effects."""


class _Rewriter:
    def __init__(self, tensors: InnerTensors, wanted: Collection[_Wanted], prefix: str) -> None:
        self.library = tensors.library
        self.functions = list[bytes]()
        self._prefix = prefix
        self.within: dict[NodePath, list[_Wanted]] = collections.defaultdict(list)
        for item in wanted:
            for length in range(1, len(item.tensor.path), 2):
                self.within[item.tensor.path[:length]].append(item)

    def inline(self, body: Body) -> _Inlined:
        """Inlines the calls that hold a wanted tensor."""
        pending = list(body.nodes.values())
        replaced = dict[Edge, Edge]()
        done = _Inlined({}, [])
        for node in pending:  # It grows meanwhile.
            edges = [Edge(node.name, slot) for slot in range(len(self.library.outputs(node)))]
            if node.path in self.within and is_call(node):
                added, results = self._inline_call(body, node)
                pending += added
                replaced.update(zip(edges, results, strict=True))
                done.effects.append(node.name)
                edges = results
            done.edges.update({(node.path, slot): edge for slot, edge in enumerate(edges)})
        body.replace(replaced)
        return done

    def _inline_call(self, body: Body, call: Node) -> tuple[list[Node], list[Edge]]:
        """Gives the function's nodes and results. The call's name goes to a node that follows its effects."""
        ((_, name),) = callees(self.library, call)
        function = self.library.function(name, call.path)
        arguments = dict(zip(function.arguments, call.inputs, strict=True))
        names = {}
        for node in function.nodes.values():
            names[node.name] = body.free_name(f"{call.name}/{node.name}")
            body.nodes[names[node.name]] = node

        def moved(edge: Edge) -> Edge:
            return Edge(names[edge.node], edge.slot) if edge.node in names else arguments[edge.node]

        for node in function.nodes.values():
            is_first = not any(source in names for source in node.before())
            node.name, node.device = names[node.name], node.device or call.device
            node.inputs = [moved(edge) for edge in node.inputs]
            node.controls = [moved(Edge(source)).node for source in node.controls]
            node.controls += call.controls if is_first else []
        effects = [names[effect] for effect in function.effects]
        body.nodes[call.name] = Node(call.name, "NoOp", controls=[*effects, *call.controls])
        results = []
        for edge, (_, dtype) in zip(function.results, self.library.outputs(call), strict=True):
            result = body.add(f"{call.name}/result", "Identity", [moved(edge)], T=dtype)
            result.controls.append(call.name)
            results.append(Edge(result.name))
        return list(function.nodes.values()), results

    def pass_through(self, body: Body, carriers: dict[_Wanted, Edge]) -> None:
        """Leads the carriers through the loops and branches that hold their tensors, and updates them."""
        for node in list(body.nodes.values()):
            if wanted := self.within.get(node.path):
                first = len(self.library.outputs(node))
                inputs = [carriers[item] for item in wanted]
                if node.op in LOOPS:
                    self._widen_loop(body, node, wanted, inputs)
                else:
                    self._widen_branches(node, wanted, inputs)
                carriers.update({item: Edge(node.name, first + i) for i, item in enumerate(wanted)})

    def _widen_branches(self, node: Node, wanted: list[_Wanted], carriers: list[Edge]) -> None:
        types = [item.carrier_type for item in wanted]
        copies = collections.defaultdict(list)
        for attr, name in callees(self.library, node):
            copies[attr].append(self._define(name, self._carrying(name, node, wanted), types))
        for attr, names in copies.items():
            if attr == "branches":
                node.set_attr(attr, "list(func)", names)
            else:
                node.set_attr(attr, "func", names[0])
        _add_inputs(node, carriers, types, type_attrs=("Tin", "Tout"))

    def _widen_loop(self, outer: Body, node: Node, wanted: list[_Wanted], carriers: list[Edge]) -> None:
        types = [item.carrier_type for item in wanted]
        cond_name = node.attr("cond")
        body_name = node.attr("body")
        cond = self._carrying(cond_name, node, wanted)
        body = self._carrying(body_name, node, wanted)
        if any(item.tensor.path[len(node.path)] == cond_name and not item.is_fed for item in wanted):
            # A condition gives nothing but its answer. So it is called before the loop and after each step,
            # and one more loop variable brings that answer to the loop's own condition.
            test = self._define(cond_name, cond, types)
            count = len(node.inputs)
            carriers = _call_test(outer, test, [*node.inputs, *carriers], node.controls, len(wanted))
            body.results[count:] = _call_test(body, test, body.results, body.effects, len(wanted))
            body.add_argument("goes_on")
            cond = Body({name: Node(name, "NoOp") for name in cond.effects}, list(cond.arguments))
            cond.results = [cond.add_argument("goes_on")]
            types.append(DType.bool_)
        del cond.results[1:]
        node.set_attr("cond", "func", self._define(cond_name, cond, types))
        node.set_attr("body", "func", self._define(body_name, body, types))
        _add_inputs(node, carriers, types, type_attrs=("T",))

    def _carrying(self, name: str, caller: Node, wanted: list[_Wanted]) -> Body:
        """A function with one more argument and result for each carrier."""
        body = self.library.function(name, caller.path)
        carriers = {item: body.add_argument(f"carried_{index}") for index, item in enumerate(wanted)}
        edges = self.inline(body).edges
        self.pass_through(body, carriers)
        fed = {}
        for item in wanted:
            edge = edges.get((item.tensor.path, item.tensor.slot))
            if edge and item.is_fed:
                fed[edge] = carriers[item]
            elif edge:
                carriers[item] = item.push(body, edge, carriers[item])
        body.replace(fed)
        body.results += carriers.values()
        return body

    def _define(self, original: str, body: Body, added: Sequence[DType]) -> str:
        name = f"{original}_{self._prefix}_{len(self.functions)}"
        self.functions.append(self.library.function_def(original, name, body, added))
        return name


def _call_test(body: Body, test: str, inputs: list[Edge], after: list[str], count: int) -> list[Edge]:
    """Gives the `count` carriers, and then the answer."""
    call = body.add("test", test, inputs)
    call.controls = list(after)
    return [*(Edge(call.name, 1 + index) for index in range(count)), Edge(call.name)]


def _add_inputs(node: Node, inputs: list[Edge], types: list[DType], type_attrs: Sequence[str]) -> None:
    """For a loop or a branch, which also gets an output for each."""
    node.inputs += inputs
    for attr in type_attrs:
        node.set_attr(attr, "list(type)", node.attr(attr) + types)
    for attr in "output_shapes", "_output_shapes":
        if shapes := node.attr(attr):
            node.set_attr(attr, "list(shape)", shapes + [None] * len(types))


def _pass_into_frames(
    body: Body, frames: Frames, carriers: dict[_Wanted, Edge], edges: Mapping[tuple[NodePath, int], Edge]
) -> None:
    """Leads the carriers through the loops of TensorFlow 1 that hold their tensors, and updates them."""
    fed = {}
    for item in [item for item in carriers if item.tensor.scopes]:
        tensor = item.tensor
        edge = edges[tensor.path, tensor.slot]
        if item.is_fed:
            fed[edge] = frames.bring_in(body, carriers[item], tensor.dtype, tensor.scopes)
        else:
            carriers[item] = frames.thread(
                body, carriers[item], tensor.scopes, functools.partial(item.push, body, edge)
            )
    body.replace(fed)


def _new_carrier(body: Body, item: _Wanted) -> Edge:
    if item.is_fed:
        node = body.add("fed", "Placeholder", dtype=item.tensor.dtype)
        node.attrs["shape"] = _attrs.encode("shape", "shape", item.tensor.shape)
        return Edge(node.name)
    unknown = body.constant(-1)
    types = {"element_dtype": item.tensor.dtype, "shape_type": _INT}
    return Edge(body.add("collected", "EmptyTensorList", [unknown, unknown], **types).name)


def _stacked(body: Body, collected: Edge, dtype: DType) -> Edge:
    def add(op: str, *inputs: Edge, **types: DType) -> Edge:
        return Edge(body.add("stack", op, inputs, **types).name)

    # An empty list must be told the shape of its elements. This is [] for it, and else -1, for any shape.
    one = body.constant([1])
    unknown = body.constant(-1)
    count = add("Minimum", add("TensorListLength", collected), one, T=_INT)
    sizes = add("Fill", count, unknown, T=_INT)
    layout = add("Fill", add("Sub", one, count, T=_INT), body.constant(0), T=_INT)
    return add("TensorListStack", collected, add("Reshape", sizes, layout, T=_INT), element_dtype=dtype)


def _concatenated(body: Body, collected: Edge, dtype: DType) -> Edge:
    """For a list of vectors. The node's second output has their lengths."""
    no_sizes = body.add("sizes", "Cast", [body.constant([])], SrcT=_INT, DstT=DType.int64)
    inputs = [collected, body.constant([-1]), Edge(no_sizes.name)]
    return Edge(body.add("concat", "TensorListConcatV2", inputs, element_dtype=dtype, shape_type=_INT).name)


def _drop_unmet_controls(
    body: Body, results: Sequence[Edge], fed: Collection[Edge], inputs: Collection[Edge]
) -> None:
    """Drops the order after any node that needs an input which the results' values do not."""

    def operands(node: Node) -> list[str]:
        return [] if Edge(node.name) in inputs else [edge.node for edge in node.inputs if edge not in fed]

    needed = {node.name for node in body.in_order([edge.node for edge in results], operands)}
    unmet = {edge.node for edge in inputs if edge not in fed} - needed
    for node in body.in_order(body.nodes, operands):
        if unmet.intersection(operands(node)):
            unmet.add(node.name)
    for node in body.nodes.values():
        node.controls = [name for name in node.controls if name not in unmet]


def expose(
    tensors: InnerTensors,
    fetches: Iterable[InnerTensor],
    feeds: Iterable[InnerTensor] = (),
    flatten: bool = False,
) -> Exposure:
    """A fetch has the side effects of the calls around it, but for those that would need another input.

    One inside a loop or a branch has a first axis with a row for each time that it was computed. With
    `flatten` it is one vector instead, which also serves a tensor whose shape changes.
    """
    wanted = [*(_Wanted(t, is_flattened=flatten) for t in fetches), *(_Wanted(t, is_fed=True) for t in feeds)]
    body = tensors.library.main()
    taken = {name.partition("/")[0] for name in body.nodes}
    prefix = next(stem for count in itertools.count() if (stem := PREFIX + "_" * count) not in taken)
    rewriter = _Rewriter(tensors, dict.fromkeys(wanted), prefix)
    sources = {name for name, node in body.nodes.items() if not node.before() or Edge(name) in tensors.inputs}
    inlined = rewriter.inline(body)
    starts = {item: _new_carrier(body, item) for item in wanted if item.tensor.loop}
    ends = dict(starts)
    rewriter.pass_through(body, ends)
    _pass_into_frames(body, tensors.frames, ends, inlined.edges)
    results = list[Edge]()
    fed = list[Edge]()
    lengths = dict[Edge, Edge]()
    for item in wanted:
        tensor = item.tensor
        edge = (starts if item.is_fed else ends).get(item) or inlined.edges[tensor.path, tensor.slot]
        if item.is_fed:
            fed.append(edge)
            continue
        value = (_concatenated if flatten else _stacked)(body, edge, tensor.dtype) if tensor.loop else edge
        result = body.add("fetched", "Identity", [value], T=tensor.dtype)
        result.controls += inlined.effects if not results else []
        results.append(Edge(result.name))
        if flatten and tensor.loop:
            lengths[results[-1]] = Edge(value.node, 1)
    _drop_unmet_controls(body, results, fed, tensors.inputs)
    nodes = body.in_order(
        [edge.node for edge in (*results, *fed)], lambda node: [] if node.name in sources else node.before()
    )
    nodes = [
        dataclasses.replace(node, controls=[name for name in node.controls if name not in sources])
        for node in nodes
        if node.name not in sources
    ]

    def name(edge: Edge) -> str:
        return str(edge) if edge.node in sources else f"{prefix}/{edge}"

    shared = {str(edge) for node in nodes for edge in node.inputs if edge.node in sources}
    graph_def = tensors.library.graph_def(nodes, rewriter.functions)
    return Exposure(
        graph_def=graph_def,
        prefix=prefix,
        shared=sorted(shared),
        fetches=[name(edge) for edge in results],
        feeds=[name(edge) for edge in fed],
        lengths={name(edge): name(counts) for edge, counts in lengths.items()},
    )
