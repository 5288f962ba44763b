"""Defining ops (ops.h), and loading them from libraries."""

import os
import sys
from collections.abc import Callable
from typing import Any

from pytfc._binding._proto import Message
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import FLOAT, INT32, Context, Graph, parsed
from pytfc.conformance.plugins import (
    compiled,
    define_op,
    kernel_builder,
    kernel_input,
    op_builder,
    plugin,
    register_kernel,
)
from pytfc.conformance.registry import Skip, case
from pytfc.dtypes import DType
from pytfc.errors import Code


def op_def(c: Api, name: str) -> Message:
    buffer = c.TF_NewBuffer()
    c.TF_GraphGetOpDef(c.TF_NewGraph(), name, buffer)
    return parsed(c, "OpDef", buffer)


@case()
def specs_become_the_signature(c: Api) -> None:
    attrs = [
        "T: {float, double}",
        "N: int",
        "scale: float = 2.0",
        "mode: {'a', 'b}'} = 'a'",
        "sizes: list(int) >= 2",
    ]
    define_op(c, "Specs", ["x: T", "parts: N * int32"], ["y: T"], attrs)
    signature = op_def(c, "Specs")
    assert signature["input_arg"] == [
        {"name": "x", "type_attr": "T"},
        {"name": "parts", "type": INT32, "number_attr": "N"},
    ]
    assert signature["attr"] == [
        {"name": "T", "type": "type", "allowed_values": {"list": {"type": [FLOAT, DType.float64]}}},
        {"name": "N", "type": "int", "has_minimum": True, "minimum": 1},
        {"name": "scale", "type": "float", "default_value": {"f": 2.0}},
        {
            "name": "mode",
            "type": "string",
            "default_value": {"s": b"a"},
            "allowed_values": {"list": {"s": [b"a", b"b}"]}},
        },
        {"name": "sizes", "type": "list(int)", "has_minimum": True, "minimum": 2},
    ]


@case(
    each={
        "numbers": ("numbertype", 19),
        "reals": ("realnumbertype", 12),
        "union": ("{quantizedtype, string}", 6),
    }
)
def families_of_types(c: Api, family: tuple[str, int]) -> None:
    define_op(c, "Family", ["x: T"], [], [f"T: {family[0]}"])
    assert len(op_def(c, "Family")["attr"][0]["allowed_values"]["list"]["type"]) == family[1]


@case()
def flags_and_deprecation(c: Api) -> None:
    builder = op_builder(c, "Flagged")
    for flag in ("IsCommutative", "IsAggregate", "IsStateful", "AllowsUninitializedInput"):
        getattr(c, f"TF_OpDefinitionBuilderSet{flag}")(builder, True)
    c.TF_OpDefinitionBuilderDeprecated(builder, 9000, "Use another")
    c.TF_RegisterOpDefinition(c.disown(builder))
    signature = op_def(c, "Flagged")
    assert all(
        signature[flag]
        for flag in ("is_commutative", "is_aggregate", "is_stateful", "allows_uninitialized_input")
    )
    assert signature["deprecation"] == {"version": 9000, "explanation": "Use another"}


@case()
def op_without_a_shape_function_needs_a_waiver(c: Api) -> None:
    builder = c.TF_NewOpDefinitionBuilder("Shapeless")
    c.TF_OpDefinitionBuilderAddOutput(builder, "y: float")
    c.TF_RegisterOpDefinition(c.disown(builder))
    graph = Graph(c)
    with c.fails(Code.INVALID_ARGUMENT, "No shape inference function"):
        graph.op("Shapeless")
    c.TF_SetRequireShapeInferenceFns(graph.pointer, False)
    assert graph.shape(graph.op("Shapeless")) is None


@case()
def deleted_builder_registers_nothing(c: Api) -> None:
    c.TF_DeleteOpDefinitionBuilder(op_builder(c, "Unused"))
    with c.fails(Code.NOT_FOUND):
        op_def(c, "Unused")


@case(
    each={
        "name": ("not an op",),
        "type": ("Bad", ["x: flaot"]),
        "colon": ("Bad", ["x float"]),
        "twice": ("Bad", ["x: float", "x: float"]),
        "attr": ("Bad", [], [], ["n: integer"]),
        "default": ("Bad", [], [], ["n: int >= 2 = 1"]),
        "brace": ("Bad", [], [], ["T: {float"]),
    },
    stock="reports nothing, and aborts when the op is first looked up",
)
def bad_definition_is_refused(c: Api, definition: tuple[Any, ...]) -> None:
    with c.fails(Code.INVALID_ARGUMENT, definition[0]):
        define_op(c, *definition)
    with c.fails(Code.NOT_FOUND):
        op_def(c, definition[0])


@case(stock="reports nothing, and aborts when the op is first looked up")
def taken_name_is_refused(c: Api) -> None:
    with c.fails(Code.ALREADY_EXISTS, "MatMul"):
        define_op(c, "MatMul")


def inferred(c: Api, dims: list[int] | None, rule: Callable[[Any, Any, Any], None]) -> list[int] | None:
    """The shape that `rule(ctx, shape, status)` makes of the input's, in place."""

    def shapes(ctx: Any, status: Any) -> None:
        shape = c.TF_NewShapeHandle()
        c.TF_ShapeInferenceContextGetInput(ctx, 0, shape)
        rule(ctx, shape, status)
        if c.TF_GetCode(status) == Code.OK:
            c.TF_ShapeInferenceContextSetOutput(ctx, 0, shape)

    define_op(c, "Shaped", ["x: T"], ["y: T"], ["T: type"], shapes=shapes)
    graph = Graph(c)
    return graph.shape(graph.op("Shaped", graph.placeholder(dims=dims)))


@case()
def shape_function_sees_its_node(c: Api) -> None:
    def rule(ctx: Any, shape: Any, _: Any) -> None:
        dtype, dim = c.new("TF_DataType *"), c.TF_NewDimensionHandle()
        c.TF_ShapeInferenceContext_GetAttrType(ctx, "T", dtype)
        assert (c.TF_ShapeInferenceContextNumInputs(ctx), dtype[0]) == (1, FLOAT)
        assert (
            c.TF_ShapeInferenceContextRankKnown(ctx, shape),
            c.TF_ShapeInferenceContextRank(ctx, shape),
        ) == (1, 3)
        for index, expected in ((0, (1, 2)), (1, (0, -1)), (-1, (1, 4))):
            c.TF_ShapeInferenceContextDim(ctx, shape, index, dim)
            assert (c.TF_DimensionHandleValueKnown(dim), c.TF_DimensionHandleValue(dim)) == expected
        with c.fails(Code.INVALID_ARGUMENT):
            c.TF_ShapeInferenceContextGetInput(ctx, 1, shape)
        with c.fails(Code.NOT_FOUND):
            c.TF_ShapeInferenceContext_GetAttrType(ctx, "absent", dtype)

    assert inferred(c, [2, -1, 4], rule) == [2, -1, 4]


@case(
    each={
        "exact": ("WithRank", [-1, -1]),
        "least": ("WithRankAtLeast", None),
        "most": ("WithRankAtMost", None),
    }
)
def rank_check_passes_an_unknown_rank(c: Api, check: tuple[str, list[int] | None]) -> None:
    call = getattr(c, f"TF_ShapeInferenceContext{check[0]}")
    assert inferred(c, None, lambda ctx, shape, status: call(ctx, shape, 2, shape, status)) == check[1]


@case(each={"exact": ("WithRank", 2), "least": ("WithRankAtLeast", 4), "most": ("WithRankAtMost", 2)})
def shape_error_refuses_the_node(c: Api, check: tuple[str, int]) -> None:
    call = getattr(c, f"TF_ShapeInferenceContext{check[0]}")
    with c.fails(Code.INVALID_ARGUMENT, f"rank {check[1]} but is rank 3"):
        inferred(
            c, [1, 2, 3], lambda ctx, shape, status: call(ctx, shape, check[1], c.TF_NewShapeHandle(), status)
        )


@case(each={"inner": (1, 3, [3, 4]), "negative": (-2, -1, [4]), "past": (2, 9, [4, 5]), "empty": (2, 2, [])})
def subshape(c: Api, bounds: tuple[int, int, list[int]]) -> None:
    def rule(ctx: Any, shape: Any, _: Any) -> None:
        c.TF_ShapeInferenceContextSubshape(ctx, shape, bounds[0], bounds[1], shape)

    assert inferred(c, [2, 3, 4, 5], rule) == bounds[2]


@case()
def shapes_concatenate(c: Api) -> None:
    def rule(ctx: Any, shape: Any, _: Any) -> None:
        for tail in (c.TF_ShapeInferenceContextScalar(ctx), c.TF_ShapeInferenceContextVectorFromSize(ctx, 7)):
            c.TF_ShapeInferenceContextConcatenateShapes(ctx, shape, tail, shape)

    assert inferred(c, [2, -1], rule) == [2, -1, 7]


def add_identity(c: Api, name: str) -> None:
    define_op(c, name)
    register_kernel(c, kernel_builder(c, name, lambda ctx: c.TF_SetOutput(ctx, 0, kernel_input(c, ctx))))


@case()
def library_registers_in_its_constructor(c: Api) -> None:
    context = Context(c)
    path = plugin(c, on_load=lambda: add_identity(c, "FromLibrary"))
    for _ in range(2):
        library = c.disown(c.TF_LoadLibrary(path))
        assert [op["name"] for op in parsed(c, "OpList", c.TF_GetOpList(library))["op"]] == ["FromLibrary"]
        c.TF_DeleteLibraryHandle(library)
    assert context.value("FromLibrary", [1.0]) == [1.0]


@case()
def library_registers_in_init_kernel(c: Api) -> None:
    path = plugin(c, TF_InitKernel=lambda: add_identity(c, "FromEntry"))
    c.TF_DeletePluggableDeviceLibraryHandle(c.TF_LoadPluggableDeviceLibrary(path))
    assert Context(c).value("FromEntry", [1.0]) == [1.0]


@case(stock="calls it again, and aborts")
def init_kernel_runs_once(c: Api) -> None:
    path = plugin(c, TF_InitKernel=lambda: add_identity(c, "FromEntry"))
    for _ in range(2):
        c.TF_DeletePluggableDeviceLibraryHandle(c.TF_LoadPluggableDeviceLibrary(path))
    assert Context(c).value("FromEntry", [1.0]) == [1.0]


@case(each=["TF_LoadLibrary", "TF_LoadPluggableDeviceLibrary", "TF_RegisterFilesystemPlugin"])
def missing_library(c: Api, load: str) -> None:
    with c.fails(Code.NOT_FOUND, "absent.so"):
        getattr(c, load)("./absent.so")


@case(stock="reports nothing, and aborts when the op is first looked up")
def library_with_a_mistake_registers_nothing(c: Api) -> None:
    def register() -> None:
        add_identity(c, "Good")
        c.TF_RegisterOpDefinition(c.disown(op_builder(c, "MatMul")), c.TF_NewStatus())

    path = plugin(c, TF_InitKernel=register)
    for _ in range(2):
        with c.fails(Code.ALREADY_EXISTS, "MatMul"):
            c.TF_LoadPluggableDeviceLibrary(path)
    with c.fails(Code.NOT_FOUND):
        op_def(c, "Good")


@case(
    each={
        "no_entry": ("int unrelated;", Code.NOT_FOUND, "TF_InitKernel"),
        "hardware": ("void SE_InitPlugin(void) {}", Code.UNIMPLEMENTED, "hardware device"),
        "cxx": (
            "extern int _ZTVN10tensorflow3FooE; int *use = &_ZTVN10tensorflow3FooE;",
            Code.UNIMPLEMENTED,
            "C++ API",
        ),
    },
    stock="accepts the first, has hardware devices, and has a C++ API",
)
def unusable_library_says_why(c: Api, library: tuple[str, Code, str]) -> None:
    if sys.platform == "win32" and library[0].startswith("extern"):
        raise Skip("a DLL cannot leave a symbol undefined")
    with c.fails(library[1], library[2]):
        c.TF_LoadPluggableDeviceLibrary(compiled(library[0]))


@case(each=[0, 40, 2000], stock="may crash")
def library_that_is_cut_short(c: Api, size: int) -> None:
    path = compiled("void TF_InitKernel(void) {}")
    os.truncate(path, size)
    with c.fails(Code.INVALID_ARGUMENT, path):
        c.TF_LoadLibrary(path)
