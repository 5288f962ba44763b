"""Custom devices."""

from collections.abc import Callable
from typing import Any

from pytfc.conformance.api import Api, CallFailed
from pytfc.conformance.helpers import CPU0, FLOAT, TASK, Context, handle_value, new_handle, unary_function
from pytfc.conformance.plugins import fill
from pytfc.conformance.registry import case
from pytfc.errors import Code

NAME, OTHER = f"{TASK}/device:CUSTOM:0", f"{TASK}/device:CUSTOM:1"


class Logger:
    """A device that notes what it is asked, and wraps the CPU's handles."""

    def __init__(
        self,
        context: Context,
        name: str = NAME,
        events: list[str] | None = None,
        version: int = 4,
        **more: Callable[..., Any],
    ) -> None:
        self.c, self.context, self.name = context.c, context, name
        self.events = [] if events is None else events
        self.live = 0
        device = self.c.new("TFE_CustomDevice *", {"version": version})
        functions: dict[str, Callable[..., Any]] = {
            "copy_tensor_to_device": self.copy_to,
            "copy_tensor_from_device": self.copy_from,
            "execute": self.execute,
            "delete_device": lambda _: self.events.append("delete"),
        }
        fill(self.c, device, functions | more)
        self.c.TFE_RegisterCustomDevice(context.pointer, device[0], name, None)

    def wrap(self, inner: Any, name: str = "") -> Any:
        """Takes `inner`, and gives a handle that the case does not own."""
        c = self.c

        def deallocate(_: Any) -> None:
            self.live -= 1
            c.TFE_DeleteTensorHandle(inner)

        methods = c.new("TFE_CustomDeviceTensorHandle *", {"version": 4})
        functions: dict[str, Callable[..., Any]] = {
            "num_dims": lambda _, status: c.TFE_TensorHandleNumDims(inner, status),
            "dim": lambda _, index, status: c.TFE_TensorHandleDim(inner, index, status),
            "deallocator": deallocate,
        }
        fill(c, methods, functions)
        self.live += 1
        dtype = c.TFE_TensorHandleDataType(c.disown(inner))
        return c.disown(
            c.TFE_NewCustomDeviceTensorHandle(
                self.context.pointer, name or self.name, dtype, inner, methods[0]
            )
        )

    def unwrap(self, handle: Any) -> Any:
        if self.c.TFE_TensorHandleDeviceName(handle) != self.name:
            return handle
        return self.c.ffi.cast("TFE_TensorHandle *", self.c.TFE_TensorHandleDevicePointer(handle))

    def tensor(self, value: Any) -> Any:
        return self.c.own(self.wrap(new_handle(self.c, value)))

    def copy_to(self, context: Any, handle: Any, *_: Any) -> Any:
        self.events.append("copy in")
        return self.wrap(self.c.TFE_TensorHandleCopyToDevice(handle, context, CPU0))

    def copy_from(self, context: Any, handle: Any, target: Any, *_: Any) -> Any:
        self.events.append("copy out")
        return self.c.disown(self.c.TFE_TensorHandleCopyToDevice(self.unwrap(handle), context, target))

    def execute(self, original: Any, count: Any, outputs: Any, status: Any, _: Any) -> None:
        c = self.c
        self.events.append(c.TFE_OpGetName(original))
        op = c.TFE_NewOp(c.TFE_OpGetContext(original), c.TFE_OpGetName(original))
        c.TFE_OpAddAttrs(op, c.TFE_OpGetAttrs(original))
        for index in range(c.TFE_OpGetFlatInputCount(original)):
            c.TFE_OpAddInput(op, self.unwrap(c.TFE_OpGetFlatInput(original, index)))
        try:
            c.TFE_Execute(op, outputs, count)
            outputs[0 : count[0]] = [self.wrap(outputs[index]) for index in range(count[0])]
        except CallFailed as error:
            c.TF_SetStatus(status, error.code, error.message)
        c.TFE_DeleteOp(op)


@case()
def placed_op_goes_to_the_device(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    assert c.TFE_IsCustomDevice(context.pointer, NAME) and not c.TFE_IsCustomDevice(context.pointer, CPU0)
    (result,) = context.call("MatMul", [[1.0, 2.0]], [[3.0, 4.0]], transpose_b=True, device=NAME)
    assert (c.TFE_TensorHandleDeviceName(result), c.TFE_TensorHandleDeviceType(result)) == (NAME, "CUSTOM")
    assert (handle_value(c, device.unwrap(result)), device.events) == ([[11.0]], ["MatMul"])


@case()
def unplaced_op_follows_its_input(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    (result,) = context.call("AddN", (1.0, device.tensor(2.0)))
    assert (handle_value(c, device.unwrap(result)), device.events) == (3.0, ["AddN"])


@case()
def op_placed_elsewhere_gets_a_copy(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    (result,) = context.call("Neg", device.tensor(2.0), device=CPU0)
    assert (c.TFE_TensorHandleDeviceName(result), device.events) == (CPU0, ["copy out"])


@case()
def variable_keeps_its_ops_on_the_device(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    (value,) = context.call("ReadVariableOp", context.variable("v", 5.0, NAME), dtype=FLOAT, device=CPU0)
    assert handle_value(c, device.unwrap(value)) == 5.0
    assert device.events == ["VarHandleOp", "AssignVariableOp", "ReadVariableOp"]


@case()
def function_call_is_one_op(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    c.TFE_ContextAddFunction(context.pointer, unary_function(c, "negate", "Neg"))
    (result,) = context.call("negate", device.tensor(2.0))
    assert (handle_value(c, device.unwrap(result)), device.events) == (-2.0, ["negate"])


@case()
def shape_needs_no_copy_but_resolving_does(c: Api) -> None:
    device = Logger(Context(c))
    handle = device.tensor([[1.0, 2.0, 3.0]])
    assert (c.TFE_TensorHandleNumDims(handle), c.TFE_TensorHandleDim(handle, 1)) == (2, 3)
    assert (c.TFE_TensorHandleNumElements(handle), device.events) == (3, [])
    assert (handle_value(c, handle), device.events) == ([[1.0, 2.0, 3.0]], ["copy out"])


@case()
def each_direction_has_its_copy(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    there = c.TFE_TensorHandleCopyToDevice(new_handle(c, 4.0), context.pointer, NAME)
    back = c.TFE_TensorHandleCopyToDevice(there, context.pointer, CPU0)
    assert (handle_value(c, back), device.events) == (4.0, ["copy in", "copy out"])


@case()
def error_keeps_code_and_message(c: Api) -> None:
    context = Context(c)
    Logger(context)
    with c.fails(Code.INVALID_ARGUMENT, "Incompatible shapes"):
        context.call("AddV2", [1.0, 2.0], [1.0, 2.0, 3.0], device=NAME)


@case()
def inputs_on_two_devices_are_refused(c: Api) -> None:
    context = Context(c)
    first, second = Logger(context), Logger(context, OTHER)
    with c.fails(Code.INVALID_ARGUMENT, "different custom device"):
        context.call("AddV2", first.tensor(1.0), second.tensor(2.0))
    with c.fails(Code.INVALID_ARGUMENT, "different custom device"):
        context.call("AddV2", first.tensor(1.0), second.tensor(2.0), device=NAME)


@case(each={"pins": (True, CPU0, "Neg"), "declines": (False, "", "copy out")})
def device_decides_on_pinning(c: Api, choice: tuple[bool, str, str]) -> None:
    context = Context(c)
    device = Logger(context, shall_pin_to_this_device=lambda *_: choice[0])
    context.call("Neg", device.tensor(1.0), device=choice[1])
    assert device.events == [choice[2]]


@case()
def packing_is_up_to_the_device(c: Api) -> None:
    context = Context(c)
    plain = Logger(context, OTHER)
    with c.fails(Code.UNIMPLEMENTED):
        c.TFE_CreatePackedTensorHandle(context.pointer, [plain.tensor(1.0)], c.new("int *", 1))
    device: Logger = Logger(context, pack=lambda _, __, count, *___: device.wrap(new_handle(c, count)))
    packed = c.TFE_CreatePackedTensorHandle(
        context.pointer, [new_handle(c, 1.0), device.tensor(1.0)], c.new("int *", 2)
    )
    assert handle_value(c, device.unwrap(packed)) == 2


@case()
def each_deleter_runs_once(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    handle = device.tensor(1.0)
    twin = c.TFE_TensorHandleCopySharingTensor(handle)
    c.TFE_DeleteTensorHandle(handle)
    assert device.live == 1
    c.TFE_DeleteTensorHandle(twin)
    assert (device.live, device.events) == (0, [])
    c.TFE_DeleteContext(context.pointer)
    assert device.events == ["delete"]


@case(
    each={
        "custom": (NAME, Code.ALREADY_EXISTS),
        "real": (CPU0, Code.ALREADY_EXISTS),
        "partial": ("/device:CUSTOM:5", Code.INVALID_ARGUMENT),
    }
)
def bad_name_is_refused_and_the_device_deleted(c: Api, name: tuple[str, Code]) -> None:
    context, events = Context(c), list[str]()
    Logger(context)
    with c.fails(name[1]):
        Logger(context, name[0], events)
    assert events == ["delete"]


@case()
def handle_for_an_unknown_device_is_deallocated(c: Api) -> None:
    device = Logger(Context(c))
    with c.fails(Code.INVALID_ARGUMENT, "unknown device"):
        device.wrap(new_handle(c, 1.0), OTHER)
    assert device.live == 0


@case(stock="checks no version")
def wrong_version_is_refused(c: Api) -> None:
    context, events = Context(c), list[str]()
    with c.fails(Code.INVALID_ARGUMENT, "version 3"):
        Logger(context, events=events, version=3)
    assert (events, c.TFE_IsCustomDevice(context.pointer, NAME)) == (["delete"], False)


@case(stock="crashes")
def missing_output_is_an_error(c: Api) -> None:
    context = Context(c)
    Logger(context, execute=lambda *_: None)
    with c.fails(Code.INTERNAL, "did not give"):
        context.call("Neg", 1.0, device=NAME)


@case(stock="crashes")
def handle_outlives_its_device(c: Api) -> None:
    context = Context(c)
    device = Logger(context)
    handle = device.tensor([1.0])
    c.TFE_DeleteContext(context.pointer)
    assert (c.TFE_TensorHandleDeviceName(handle), c.TFE_TensorHandleNumDims(handle)) == (NAME, 1)
    with c.fails(Code.CANCELLED):
        c.TFE_TensorHandleResolve(handle)


@case(stock="crashes")
def device_is_deleted_after_its_last_call(c: Api) -> None:
    context = Context(c)

    def execute(_: Any, count: Any, *__: Any) -> None:
        c.TFE_DeleteContext(context.pointer)
        device.events.append("end of execute")
        count[0] = 0

    device = Logger(context, execute=execute)
    context.call("NoOp", device=NAME)
    assert device.events == ["end of execute", "delete"]
