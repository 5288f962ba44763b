"""Writing kernels (kernels.h)."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc.conformance.api import Api
from pytfc.conformance.helpers import (
    CPU0,
    FLOAT,
    INT32,
    Context,
    Graph,
    Session,
    exported,
    func,
    new_tensor,
    parsed,
    shape,
    tensor_value,
    unary_function,
)
from pytfc.conformance.plugins import (
    define_op,
    error_status,
    kernel_builder,
    kernel_input,
    op_builder,
    register_kernel,
    view_text,
)
from pytfc.conformance.registry import case
from pytfc.errors import Code


def giving(c: Api, value: Any) -> Callable[[Any], None]:
    return lambda ctx: c.TF_SetOutput(ctx, 0, new_tensor(c, value))


def define(c: Api, compute: Callable[..., None], **more: Any) -> None:
    define_op(c, "Custom")
    register_kernel(c, kernel_builder(c, "Custom", compute, **more))


def run_in_graph(c: Api, **attrs: Any) -> Any:
    graph = Graph(c)
    x = graph.placeholder("x")
    return graph.run(graph.op("Custom", x, name="node", **attrs), {x: [1.0, 2.0]})


@case()
def output_is_allocated_and_filled(c: Api) -> None:
    def compute(ctx: Any) -> None:
        assert (c.TF_NumInputs(ctx), c.TF_NumOutputs(ctx)) == (1, 1)
        assert (c.TF_InputDatatype(ctx, 0), c.TF_ExpectedOutputDataType(ctx, 0)) == (FLOAT, FLOAT)
        first, second = tensor_value(c, kernel_input(c, ctx))
        c.ffi.cast("float *", c.TF_TensorData(c.TF_AllocateOutput(ctx, 0, FLOAT, [2], 1, 8)))[0] = second
        c.ffi.cast("float *", c.TF_TensorData(c.TF_GetMutableOutput(ctx, 0)))[1] = first

    define(c, compute)
    assert Context(c).value("Custom", [1.0, 2.0]) == run_in_graph(c) == [2.0, 1.0]


@case()
def temporary_can_become_the_output(c: Api) -> None:
    def compute(ctx: Any) -> None:
        attributes = c.new("TF_AllocatorAttributes *", [c.ffi.sizeof("TF_AllocatorAttributes"), 1])
        temporary = c.TF_AllocateTemp(ctx, FLOAT, [1], 1, attributes)
        c.ffi.cast("float *", c.TF_TensorData(temporary))[0] = 5
        c.TF_SetOutput(ctx, 0, temporary)

    define(c, compute)
    assert run_in_graph(c) == [5.0]


@case()
def input_is_forwarded_only_if_nothing_else_sees_it(c: Api) -> None:
    forwarded = []

    def compute(ctx: Any) -> None:
        index = c.new("int *")
        output = c.TF_ForwardInputOrAllocateOutput(ctx, [0], 1, 0, [2], 1, index)
        c.ffi.cast("float *", c.TF_TensorData(output))[0:2] = [8, 9]
        forwarded.append(index[0])

    define(c, compute)
    graph = Graph(c)
    x = graph.placeholder()
    fed = new_tensor(c, [1.0, 2.0])
    assert graph.run(graph.op("Custom", x), {x: fed}) == [8.0, 9.0]
    assert graph.run(graph.op("Custom", graph.op("Square", x)), {x: fed}) == [8.0, 9.0]
    assert (forwarded, tensor_value(c, fed)) == ([-1, 0], [1.0, 2.0])


@case()
def indices_are_checked(c: Api) -> None:
    def compute(ctx: Any) -> None:
        giving(c, 1.0)(ctx)
        with c.fails(Code.OUT_OF_RANGE):
            kernel_input(c, ctx, 1)
        with c.fails(Code.OUT_OF_RANGE):
            c.TF_SetOutput(ctx, -1, new_tensor(c, 1.0))
        with c.fails(Code.OUT_OF_RANGE):
            c.TF_IsHostMemoryInput(ctx, 1)
        with c.fails(Code.FAILED_PRECONDITION):
            c.TF_GetStream(ctx)

    define(c, compute)
    assert run_in_graph(c) == 1.0


@case(stock="checks no type")
def output_of_the_wrong_type_is_refused(c: Api) -> None:
    def compute(ctx: Any) -> None:
        with c.fails(Code.INVALID_ARGUMENT, "must be float"):
            giving(c, 1)(ctx)

    define(c, compute)
    with c.fails(Code.INTERNAL, "no output 0"):
        run_in_graph(c)


@case()
def error_of_compute_keeps_its_code(c: Api) -> None:
    define(c, lambda ctx: c.TF_OpKernelContext_Failure(ctx, error_status(c, Code.DATA_LOSS, "it broke")))
    with c.fails(Code.DATA_LOSS, "it broke"):
        run_in_graph(c)
    with c.fails(Code.DATA_LOSS, "it broke"):
        Context(c).value("Custom", 1.0)


@case()
def error_of_create_keeps_its_code(c: Api) -> None:
    deleted = []
    define(
        c,
        giving(c, 1.0),
        create=lambda ctx: c.TF_OpKernelConstruction_Failure(ctx, error_status(c, Code.ABORTED, "no way")),
        delete=lambda: deleted.append(1),
    )
    with c.fails(Code.ABORTED, "no way"):
        Context(c).value("Custom", 1.0)
    assert deleted == [1]


@case()
def instance_lasts_as_long_as_the_session(c: Api) -> None:
    events = []
    define(
        c, giving(c, 1.0), create=lambda _: events.append("create"), delete=lambda: events.append("delete")
    )
    graph = Graph(c)
    x = graph.placeholder()
    y, session = graph.op("Custom", x), Session(graph)
    for size in range(1, 4):
        session.run([y], {x: [1.0] * size})
    assert events == ["create"]
    c.TF_DeleteSession(session.pointer)
    assert events == ["create", "delete"]


@case()
def type_constraints_choose_the_kernel(c: Api) -> None:
    define_op(c, "Typed", ["x: T"], ["y: float"], ["T: type"])
    for dtype in (FLOAT, INT32):
        builder = kernel_builder(c, "Typed", giving(c, float(dtype)))
        c.TF_KernelBuilder_TypeConstraint(builder, "T", dtype)
        register_kernel(c, builder)
    context = Context(c)
    assert (context.value("Typed", 0.5), context.value("Typed", 5)) == (FLOAT, INT32)
    with c.fails(Code.NOT_FOUND):
        context.value("Typed", True)


@case()
def priority_and_label_choose_the_kernel(c: Api) -> None:
    define_op(c, "Custom")
    for priority, label in ((1, ""), (3, ""), (2, ""), (0, "special")):
        builder = kernel_builder(c, "Custom", giving(c, float(priority)))
        c.TF_KernelBuilder_Priority(builder, priority)
        if label:
            c.TF_KernelBuilder_Label(builder, label)
        register_kernel(c, builder)
    assert (run_in_graph(c), run_in_graph(c, _kernel="special")) == (3.0, 0.0)
    assert len(parsed(c, "KernelList", c.TF_GetRegisteredKernelsForOp("Custom"))["kernel"]) == 4


@case()
def kernel_of_higher_priority_replaces_a_built_in_one(c: Api) -> None:
    builder = kernel_builder(c, "Cos", giving(c, 42.0))
    c.TF_KernelBuilder_TypeConstraint(builder, "T", FLOAT)
    c.TF_KernelBuilder_Priority(builder, 5)
    register_kernel(c, builder)
    assert (Context(c).value("Cos", 0.0), Context(c).value("Cos", np.float64(0))) == (42.0, 1.0)


@case()
def kernel_def_replaces_the_builders(c: Api) -> None:
    define_op(c, "Custom")
    c.TF_DeleteKernelBuilder(kernel_builder(c, "Custom", giving(c, 1.0)))
    kernel_def = _proto.encode("KernelDef", {"op": "Custom", "device_type": "CPU"})
    c.TF_RegisterKernelBuilderWithKernelDef(
        kernel_def, "Named", c.disown(kernel_builder(c, "Other", giving(c, 2.0)))
    )
    assert run_in_graph(c) == 2.0


ATTRS: dict[str, tuple[str, str, list[Any]]] = {
    "Type": ("type", "TF_DataType", [FLOAT, INT32]),
    "Int32": ("int", "int32_t", [-5, 6]),
    "Int64": ("int", "int64_t", [1 << 40, 6]),
    "Float": ("float", "float", [0.5, 2.0]),
    "Bool": ("bool", "unsigned char", [True, False]),
}


def construct(c: Api, specs: list[str], create: Callable[[Any], None], **attrs: Any) -> None:
    define_op(c, "Custom", attrs=specs)
    register_kernel(c, kernel_builder(c, "Custom", giving(c, 1.0), create))
    assert run_in_graph(c, **attrs) == 1.0


@case(each=list(ATTRS))
def plain_attrs(c: Api, name: str) -> None:
    kind, ctype, values = ATTRS[name]
    get_one, get_list = (getattr(c, f"TF_OpKernelConstruction_GetAttr{name}{end}") for end in ("", "List"))
    got = c.new(f"{ctype}[3]")

    def create(ctx: Any) -> None:
        get_one(ctx, "one", got)
        get_list(ctx, "many", got + 1, 2)
        with c.fails(Code.NOT_FOUND):
            get_one(ctx, "absent", got)
        with c.fails(Code.INVALID_ARGUMENT):
            get_one(ctx, "many", got)

    construct(c, [f"one: {kind}", f"many: list({kind})"], create, one=values[0], many=values)
    assert list(got) == [values[0], *values]


@case()
def string_attrs_and_sizes(c: Api) -> None:
    sizes, text, storage = c.new("int32_t[4]"), c.new("char[8]"), c.new("char[8]")
    values, lengths = c.new("char *[2]"), c.new("size_t[2]")

    def create(ctx: Any) -> None:
        assert c.TF_OpKernelConstruction_HasAttr(ctx, "one") and not c.TF_OpKernelConstruction_HasAttr(
            ctx, "absent"
        )
        c.TF_OpKernelConstruction_GetAttrSize(ctx, "one", sizes, sizes + 1)
        c.TF_OpKernelConstruction_GetAttrSize(ctx, "many", sizes + 2, sizes + 3)
        c.TF_OpKernelConstruction_GetAttrString(ctx, "one", text, 3)
        c.TF_OpKernelConstruction_GetAttrStringList(ctx, "many", values, lengths, 2, storage, 8)

    construct(c, ["one: string", "many: list(string)"], create, one="hello", many=["ab", "cde"])
    assert (list(sizes), c.ffi.string(text)) == ([-1, 5, 2, 5], b"hel")
    assert [c.ffi.string(values[i], lengths[i]) for i in range(2)] == [b"ab", b"cde"]


@case()
def tensor_and_function_attrs(c: Api) -> None:
    tensors, seen = c.new("TF_Tensor *[2]"), []

    def create(ctx: Any) -> None:
        c.TF_OpKernelConstruction_GetAttrTensor(ctx, "one", tensors)
        c.TF_OpKernelConstruction_GetAttrTensorList(ctx, "many", tensors + 1, 1)
        seen.append(parsed(c, "NameAttrList", c.TF_OpKernelConstruction_GetAttrFunction(ctx, "f")))

    define_op(c, "Custom", attrs=["one: tensor", "many: list(tensor)", "f: func"])
    register_kernel(c, kernel_builder(c, "Custom", giving(c, 1.0), create))
    graph = Graph(c)
    graph.add_function(unary_function(c, "negate", "Neg"))
    x = graph.placeholder()
    graph.run(
        graph.op(
            "Custom", x, one=np.array([1, 2], np.int32), many=[np.array([3], np.float32)], f=func("negate")
        ),
        {x: 1.0},
    )
    assert ([tensor_value(c, c.own(tensor)) for tensor in tensors], seen) == (
        [[1, 2], [3.0]],
        [{"name": "negate"}],
    )


@case()
def kernel_knows_its_node_and_device(c: Api) -> None:
    def create(ctx: Any) -> None:
        assert view_text(c, c.TF_OpKernelConstruction_GetName(ctx)) == "node"
        node = parsed(c, "NodeDef", c.TF_OpKernelConstruction_GetNodeDef(ctx))
        assert (node["name"], node["op"], node["input"]) == ("node", "Custom", ["square"])

    def compute(ctx: Any) -> None:
        views = [
            c.TF_GetOpKernelName(ctx),
            c.TF_GetOpKernelRequestedInput(ctx, 0),
            c.TF_GetDeviceName(ctx),
            c.TF_GetResourceMgrDefaultContainerName(ctx),
        ]
        assert [view_text(c, view) for view in views] == ["node", "square", CPU0, "localhost"]
        assert (c.TF_GetDeviceId(ctx), c.TF_GetFrameId(ctx), c.TF_GetIterId(ctx)) == (0, 0, 0)
        assert c.TF_GetGraphDefVersion(ctx) > 2000
        assert c.TF_GetRendezvous(ctx).rendezvous
        assert c.TF_StepId(ctx) == c.TF_GetStepId(ctx)
        assert exported(c, "Config", c.TF_GetSerializedConfigProto, ctx)["operation_timeout_in_ms"] == 60000
        assert set(exported(c, "Library", c.TF_GetSerializedFunctionDefLibrary, ctx)) == set()
        giving(c, float(c.TF_StepId(ctx) % 1000))(ctx)

    define(c, compute, create=create)
    graph = Graph(c)
    x = graph.placeholder()
    y = graph.op("Custom", graph.op("Square", x, name="square"), name="node")
    session = Session(graph, operation_timeout_in_ms=60000)
    assert session.run([y], {x: 1.0}) != session.run([y], {x: 1.0})


@case()
def arguments_by_name(c: Api) -> None:
    def compute(ctx: Any) -> None:
        arguments = c.new("TF_InputRange_Args *", {"status": c.TF_NewStatus()})
        c.TF_InputRange(ctx, "parts", arguments)
        assert (arguments.start, arguments.stop) == (1, 3)
        c.TF_InputRange(ctx, "absent", arguments)
        assert c.TF_GetCode(arguments.status) == Code.INVALID_ARGUMENT
        assert c.TF_IsHostMemoryInput(ctx, 2) and c.TF_IsHostMemoryOutput(ctx, 0)
        handle = exported(c, "ResourceHandle", c.TF_GetSerializedResourceHandleProto, ctx, 0)
        assert (handle["name"], handle["device"]) == ("weights", CPU0)
        giving(c, 1.0)(ctx)

    define_op(c, "Listed", ["handle: resource", "parts: N * float"], ["y: float"], ["N: int"])
    builder = kernel_builder(c, "Listed", compute)
    c.TF_KernelBuilder_HostMemory(builder, "parts")
    c.TF_KernelBuilder_HostMemory(builder, "y")
    register_kernel(c, builder)
    context = Context(c)
    (handle,) = context.call("VarHandleOp", dtype=FLOAT, shape=shape(), shared_name="weights")
    assert context.value("Listed", handle, (1.0, 2.0)) == 1.0


@case()
def asynchronous_kernel_ends_with_its_callback(c: Api) -> None:
    def compute(ctx: Any, done: Any) -> None:
        giving(c, 3.0)(ctx)
        c.TF_RunAsyncOpKernelDoneCallback(done)

    define(c, compute, asynchronous=True)
    assert run_in_graph(c) == 3.0


@case(stock="crashes, as `done` is gone once the compute function has returned")
def asynchronous_kernel_ends_on_another_thread(c: Api) -> None:
    def finish(ctx: Any, done: Any) -> None:
        c.TF_SetOutput(ctx, 0, kernel_input(c, ctx))
        c.TF_RunAsyncOpKernelDoneCallback(done)

    define(c, lambda *call: threading.Timer(0.02, finish, call).start(), asynchronous=True)
    assert run_in_graph(c) == [1.0, 2.0]


@case()
def deferred_work_is_counted(c: Api) -> None:
    def compute(ctx: Any) -> None:
        c.TF_IncNumDeferredOps(ctx)
        giving(c, 3.0)(ctx)
        c.TF_DecNumDeferredOps(ctx)

    define(c, compute)
    assert run_in_graph(c) == 3.0


def define_send_and_receive(c: Api) -> None:
    text = f"{CPU0};0000000000000001;{CPU0};edge;0:0".encode()
    key = c.new("TF_RendezvousParsedKey *", [c.new("char[]", text), len(text) + 1])
    arguments = c.new("TF_RendezvousArgsStruct *")

    def send(ctx: Any) -> None:
        thunk = c.TF_GetRendezvous(ctx)
        fields = [key, arguments, c.disown(kernel_input(c, ctx)), False, c.TF_NewStatus()]
        thunk.send_func(thunk.rendezvous, c.new("TF_RendezvousSend_Params *", fields))

    def receive(ctx: Any, done: Any) -> None:
        def arrived(_: Any, result: Any) -> None:
            if c.TF_GetCode(result.status) == Code.OK:
                c.TF_SetOutput(ctx, 0, result.tensor)
            c.TF_RunAsyncOpKernelDoneCallback(done)

        thunk = c.TF_GetRendezvous(ctx)
        on_done = [c.ffi.NULL, c.callback("TF_RendezvousDoneCallback_Function", arrived)]
        thunk.async_recv_func(
            thunk.rendezvous, c.new("TF_RendezvousAsyncRecv_Params *", [c.ffi.NULL, key, arguments, on_done])
        )

    giver = op_builder(c, "Give", outputs=[])
    c.TF_OpDefinitionBuilderSetIsStateful(giver, True)
    c.TF_RegisterOpDefinition(c.disown(giver))
    define_op(c, "Take")
    register_kernel(c, kernel_builder(c, "Give", send))
    register_kernel(c, kernel_builder(c, "Take", receive, asynchronous=True))


@case(stock="crashes in `send_func`")
def kernels_of_a_run_meet_by_key(c: Api) -> None:
    define_send_and_receive(c)
    graph = Graph(c)
    x = graph.placeholder()
    assert graph.run(graph.op("Take", x, after=[graph.op("Give", graph.op("Neg", x))]), {x: [4.0]}) == [-4.0]


@case(stock="crashes, as `done` is gone once the compute function has returned")
def receiver_may_come_before_the_sender(c: Api) -> None:
    define_send_and_receive(c)
    graph = Graph(c)
    x = graph.placeholder()
    taken = graph.op("Take", x)
    assert Session(graph).run([taken], {x: [4.0]}, targets=[graph.op("Give", graph.op("Neg", x))]) == [[-4.0]]


@case(stock="hangs")
def timeout_ends_a_wait_for_a_key(c: Api) -> None:
    define_send_and_receive(c)
    graph = Graph(c)
    x = graph.placeholder()
    with c.fails(Code.DEADLINE_EXCEEDED):
        Session(graph, operation_timeout_in_ms=50).run([graph.op("Take", x)], {x: 1.0})
