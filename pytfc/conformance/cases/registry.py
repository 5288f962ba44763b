"""What the library says of its ops and kernels."""

from typing import Any

from pytfc._binding._proto import Message
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import FLOAT, INT32, STRING, new_buffer, parsed
from pytfc.conformance.registry import case
from pytfc.errors import Code


def _api_def(c: Api, api_map: Any, name: str) -> Message:
    return parsed(c, "ApiDef", c.TF_ApiDefMapGet(api_map, name + "ignored", len(name)))


def _new_map(c: Api) -> Any:
    op = {"name": "Mine", "input_arg": [{"name": "x", "type": FLOAT}], "attr": [{"name": "n", "type": "int"}]}
    return c.TF_NewApiDefMap(new_buffer(c, "OpList", {"op": [op]}))


@case()
def op_list_has_ops_without_a_kernel(c: Api) -> None:
    ops = {op["name"]: op for op in parsed(c, "OpList", c.TF_GetAllOpList())["op"]}
    assert len(ops) > 1400
    assert {"CudnnRNN", "MapDataset", "_Arg"} <= ops.keys()
    assert [arg["name"] for arg in ops["MatMul"]["input_arg"]] == ["a", "b"]
    assert ops["MatMul"]["attr"][0] == {"name": "transpose_a", "type": "bool", "default_value": {"b": False}}
    assert ops["Assign"]["input_arg"][0]["is_ref"]


@case()
def kernel_lists(c: Api) -> None:
    everything = {
        (kernel["op"], kernel["device_type"])
        for kernel in parsed(c, "KernelList", c.TF_GetAllRegisteredKernels())["kernel"]
    }
    assert {("Add", "CPU"), ("MatMul", "CPU")} <= everything
    assert {
        kernel["op"] for kernel in parsed(c, "KernelList", c.TF_GetRegisteredKernelsForOp("Add"))["kernel"]
    } == {"Add"}
    assert parsed(c, "KernelList", c.TF_GetRegisteredKernelsForOp("NoSuchOp")) == {}


@case()
def statefulness(c: Api) -> None:
    assert [c.TF_OpIsStateful(op) for op in ("Add", "RandomUniform", "ReadVariableOp")] == [0, 1, 1]
    with c.fails(Code.NOT_FOUND):
        c.TF_OpIsStateful("NoSuchOp")


@case()
def number_attr_of_a_list(c: Api) -> None:
    assert c.TF_GetNumberAttrForOpListInput("ConcatV2", 0) == "N"
    with c.fails(Code.NOT_FOUND):
        c.TF_GetNumberAttrForOpListInput("ConcatV2", 1)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_GetNumberAttrForOpListInput("ConcatV2", 2)


@case()
def attr_builder_finds_kernels(c: Api) -> None:
    builder = c.TF_NewAttrBuilder("Neg")
    c.TF_AttrBuilderSetType(builder, "T", FLOAT)
    c.TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU")
    with c.fails(Code.NOT_FOUND):
        c.TF_AttrBuilderCheckCanRunOnDevice(builder, "NO_SUCH_DEVICE")
    builder = c.TF_NewAttrBuilder("IdentityN")
    c.TF_AttrBuilderSetTypeList(builder, "T", [FLOAT, INT32], 2)
    c.TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU")


@case()
def attr_builder_knows_the_types_of_a_kernel(c: Api) -> None:
    builder = c.TF_NewAttrBuilder("Neg")
    c.TF_AttrBuilderSetType(builder, "T", STRING)
    with c.fails(Code.NOT_FOUND):
        c.TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU")


@case()
def api_def_follows_the_op(c: Api) -> None:
    found = _api_def(c, _new_map(c), "Mine")
    assert (found["graph_op_name"], found["endpoint"], found["arg_order"]) == (
        "Mine",
        [{"name": "Mine"}],
        ["x"],
    )
    assert (found["in_arg"], found["attr"]) == (
        [{"name": "x", "rename_to": "x"}],
        [{"name": "n", "rename_to": "n"}],
    )


@case()
def api_def_is_overridden_by_text(c: Api) -> None:
    api_map = _new_map(c)
    text = 'op { graph_op_name: "Mine" summary: "Short." in_arg { name: "x" rename_to: "input" }\n'
    text += 'description: <<END\nTwo\n"lines"\nEND\n}'
    c.TF_ApiDefMapPut(api_map, text, len(text))
    found = _api_def(c, api_map, "Mine")
    assert (found["summary"], found["description"], found["in_arg"][0]["rename_to"]) == (
        "Short.",
        'Two\n"lines"',
        "input",
    )
    with c.fails(Code.FAILED_PRECONDITION):
        c.TF_ApiDefMapPut(api_map, text, len(text))


@case()
def api_def_mistakes(c: Api) -> None:
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_NewApiDefMap(c.TF_NewBufferFromString(b"\xff", 1))
    api_map = _new_map(c)
    with c.fails(Code.INVALID_ARGUMENT):
        c.TF_ApiDefMapPut(api_map, "op {", 4)
    assert c.TF_ApiDefMapGet(api_map, "Absent", 6) is None
