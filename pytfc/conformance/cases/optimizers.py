"""Graph optimizers (grappler.h)."""

from collections.abc import Callable
from typing import Any

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    FLOAT,
    Context,
    Graph,
    Session,
    buffer_bytes,
    exported,
    new_buffer,
    parsed,
    unary_function,
)
from pytfc.conformance.plugins import fill, plugin
from pytfc.conformance.registry import case
from pytfc.errors import Code

# Gets the graph, the item and the status.
Rewrite = Callable[[bytes, Any, Any], bytes]


def sin_to_cos(graph_def: bytes, *_: Any) -> bytes:
    return graph_def.replace(b"\x12\x03Sin", b"\x12\x03Cos")


def install(
    c: Api, rewrite: Rewrite, device: bytes = b"CPU", spoil: Callable[[Any], None] = lambda _: None
) -> list[str]:
    """Loads an optimizer, and gives the list of what happens to it."""
    events = []

    def optimize(_: Any, graph: Any, item: Any, answer: Any, status: Any) -> None:
        events.append("optimize")
        data = rewrite(buffer_bytes(c, graph), item, status)
        answer.data, answer.length = c.new("char[]", data), len(data)
        fill(c, answer, {"data_deallocator": lambda *_: events.append("free")})

    def init(pointer: Any, _: Any) -> None:
        params = c.ffi.cast("TP_OptimizerRegistrationParams *", pointer)
        params.device_type = c.new("char[]", device)
        fill(c, params.optimizer, {"optimize_func": optimize})
        spoil(params)

    c.TF_DeletePluggableDeviceLibraryHandle(c.TF_LoadPluggableDeviceLibrary(plugin(c, TF_InitGraph=init)))
    return events


def sine_runner(c: Api, **rewrites: Any) -> Callable[[], Any]:
    graph = Graph(c)
    x = graph.placeholder("x", dims=[1])
    y = graph.op("Sin", graph.op("Mul", x, graph.const([3.0], "three"), name="product"), name="y")
    session = Session(graph, graph_options={"rewrite_options": {"min_graph_nodes": -1, **rewrites}})
    return lambda: session.run([y], {x: [0.0]})[0][0]


@case()
def rewritten_graph_runs_and_is_kept(c: Api) -> None:
    events = install(c, sin_to_cos)
    run = sine_runner(c)
    assert run() == 1.0
    first = list(events)
    assert run() == 1.0
    assert events == first and events.count("optimize") == events.count("free") > 0


@case()
def other_device_type_is_never_called(c: Api) -> None:
    events = install(c, sin_to_cos, b"ABSENT")
    assert (sine_runner(c)(), events) == (0.0, [])


@case(
    each={
        "off": {"use_plugin_optimizers": 2},
        "all_off": {"disable_meta_optimizer": True},
        "small": {"min_graph_nodes": 50},
    }
)
def config_switches_it_off(c: Api, rewrites: Message) -> None:
    events = install(c, sin_to_cos)
    assert (sine_runner(c, **rewrites)(), events) == (0.0, [])


def failing(c: Api) -> Rewrite:
    def rewrite(graph_def: bytes, _: Any, status: Any) -> bytes:
        c.TF_SetStatus(status, Code.DATA_LOSS, "gave up")
        return sin_to_cos(graph_def)

    return rewrite


@case()
def failure_leaves_the_graph_and_is_tried_again(c: Api) -> None:
    events = install(c, failing(c))
    assert sine_runner(c)() == 0.0
    before = events.count("optimize")
    assert sine_runner(c)() == 0.0
    assert events.count("optimize") > before > 0


@case(stock="logs the error, and goes on")
def failure_can_be_made_fatal(c: Api) -> None:
    install(c, failing(c))
    with c.fails(Code.DATA_LOSS, "gave up"):
        sine_runner(c, fail_on_optimizer_errors=True)()


@case(
    each={
        "garbage": lambda data: b"\xff" * 9,
        "empty": lambda data: b"",
        "unknown_op": lambda data: data.replace(b"\x12\x03Sin", b"\x12\x03Sim"),
        "lost_fetch": lambda data: data.replace(b"\x0a\x01y", b"\x0a\x01z"),
    },
    stock="fails the run for some of these",
)
def invalid_graph_is_skipped(c: Api, spoil: Callable[[bytes], bytes]) -> None:
    install(c, lambda data, *_: spoil(data))
    assert sine_runner(c)() == 0.0
    with c.fails(None, "invalid graph"):
        sine_runner(c, fail_on_optimizer_errors=True)()


@case(
    each={"size": ("struct_size", 0), "version": ("major_version", 7), "device": ("device_type", None)},
    stock="aborts, or checks nothing",
)
def bad_registration_is_refused(c: Api, change: tuple[str, Any]) -> None:
    with c.fails(Code.FAILED_PRECONDITION):
        install(
            c,
            sin_to_cos,
            spoil=lambda params: setattr(params, change[0], c.ffi.NULL if change[1] is None else change[1]),
        )
    assert sine_runner(c)() == 0.0


@case()
def functions_are_optimized_but_lone_ops_are_not(c: Api) -> None:
    events = install(c, sin_to_cos)
    context = Context(c)
    assert (context.value("Sin", 0.0), events) == (0.0, [])
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "sine", "Sin"))
    config = _proto.encode("Config", {"graph_options": {"rewrite_options": {"min_graph_nodes": -1}}})
    assert context.value("sine", 0.0, config_proto=config) == 1.0


def observed(c: Api, look: Callable[[bytes, Any], Any]) -> Any:
    seen = []

    def rewrite(graph_def: bytes, item: Any, _: Any) -> bytes:
        seen.append(look(graph_def, item))
        return graph_def

    install(c, rewrite)
    assert sine_runner(c)() == 0.0
    return seen[0]


@case(
    each={
        "fetches": ("TF_GetFetchNodesList", [b"y:0"]),
        "preserved": ("TF_GetNodesToPreserveList", [b"x", b"y"]),
    }
)
def item_lists_its_nodes(c: Api, query: tuple[str, list[bytes]]) -> None:
    def look(_: bytes, item: Any) -> list[bytes]:
        count, size = c.new("int *"), c.new("size_t *")
        getattr(c, f"{query[0]}Size")(item, count, size)
        values, lengths, storage = (
            c.new("char *[]", count[0]),
            c.new("size_t[]", count[0]),
            c.new("char[]", size[0]),
        )
        with c.fails(Code.INVALID_ARGUMENT):
            getattr(c, query[0])(item, values, lengths, count[0], storage, size[0] - 1)
        getattr(c, query[0])(item, values, lengths, count[0], storage, size[0])
        return sorted(c.ffi.string(value, length) for value, length in zip(values, lengths, strict=True))

    assert observed(c, look) == query[1]


@case(each={"trusted": (True, [1]), "untrusted": (False, None)})
def properties_are_inferred(c: Api, feeds: tuple[bool, list[int] | None]) -> None:
    def listed(properties: Any, side: str, node: str) -> list[Message]:
        count = c.new("int *")
        getattr(c, f"TF_Get{side}PropertiesListSize")(properties, node, count)
        buffers = [c.TF_NewBuffer() for _ in range(count[0])]
        getattr(c, f"TF_Get{side}PropertiesList")(properties, node, buffers, count[0])
        return [parsed(c, "TensorProperties", buffer) for buffer in buffers]

    def look(_: bytes, item: Any) -> list[Message]:
        properties = c.TF_NewGraphProperties(item)
        c.TF_InferStatically(properties, feeds[0], False, True, False)
        found = listed(properties, "Output", "y") + listed(properties, "Input", "product")
        c.TF_DeleteGraphProperties(properties)
        return found

    output, *inputs = observed(c, look)
    assert output == {"dtype": FLOAT, "shape": _proto.shape_message(feeds[1])}
    assert sorted("value" in tensor for tensor in inputs) == [False, True]


@case()
def library_definition_knows_functions_and_ops(c: Api) -> None:
    graph = Graph(c)
    graph.add_function(unary_function(c, "sine", "Sin"))
    library = c.TF_NewFunctionLibraryDefinition(new_buffer(c, "GraphDef", graph.graph_def()))
    for name in ("sine", "Sin"):
        assert exported(c, "OpDef", c.TF_LookUpOpDef, library, name)["name"] == name
    with c.fails(Code.NOT_FOUND):
        exported(c, "OpDef", c.TF_LookUpOpDef, library, "absent")
