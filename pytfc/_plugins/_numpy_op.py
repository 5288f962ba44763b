"""Ops whose kernel is a NumPy function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytfc import ops
from pytfc._binding import _attrs, _callbacks, _proto
from pytfc._binding._arrays import Array, to_array
from pytfc._binding._calls import NULL, Pointer, buffer_bytes, c_text, call, ffi, lib, new_status, own
from pytfc._binding._op_signature import Argument, OpSignature, identifier, is_public
from pytfc._binding._tensor import new_tensor, tensor_view
from pytfc._eager import _scope
from pytfc._eager._spec import Shape, as_shape
from pytfc.dtypes import DType

# An op lasts as long as the process, and so must its callbacks.
_kept: list[Pointer] = []


def _length(argument: Argument, attrs: dict[str, Any]) -> int:
    return int(attrs[argument.number_attr] if argument.number_attr else len(attrs[argument.type_list_attr]))


def _input(context: Pointer, index: int) -> Array:
    tensor = ffi.new("TF_Tensor **")
    call(lib.TF_GetInput, context, index, tensor)
    array = tensor_view(own(tensor[0], lib.TF_DeleteTensor))
    array.flags.writeable = False
    return array


class _Kernel:
    signature: OpSignature

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def create(self, construction: Pointer) -> Pointer:
        node_def = own(call(lib.TF_OpKernelConstruction_GetNodeDef, construction), lib.TF_DeleteBuffer)
        attrs = _proto.decode("NodeDef", buffer_bytes(node_def)).get("attr", {})
        return _callbacks.lend({name: _attrs.from_message(value or {}) for name, value in attrs.items()})

    def _run(self, attrs: dict[str, Any], context: Pointer) -> None:
        signature = self.signature
        flat = (_input(context, index) for index in range(lib.TF_NumInputs(context)))
        inputs = [
            [next(flat) for _ in range(_length(a, attrs))] if a.is_list else next(flat)
            for a in signature.inputs
        ]
        with _scope.at_top():
            result = self._function(
                *inputs, **{identifier(name): attrs[name] for name in signature.settable_attrs()}
            )
        results = [result] if len(signature.outputs) == 1 else list(result or ())
        if len(results) == len(signature.outputs):
            results = [
                v for a, r in zip(signature.outputs, results, strict=True) for v in (r if a.is_list else [r])
            ]
        if len(results) != lib.TF_NumOutputs(context):
            raise ValueError(f"{signature.name} gave {len(results)} arrays, not {lib.TF_NumOutputs(context)}")
        for index, value in enumerate(results):
            dtype = DType(lib.TF_ExpectedOutputDataType(context, index))
            call(lib.TF_SetOutput, context, index, new_tensor(*to_array(value, dtype), share=False))

    def compute(self, loan: Pointer, context: Pointer) -> None:
        try:
            self._run(_callbacks.borrowed(loan), context)
        except BaseException as error:
            status = new_status()
            _callbacks.report(status, error)
            lib.TF_OpKernelContext_Failure(context, status)


def _input_shape(context: Pointer, index: int) -> Shape:
    shape = own(lib.TF_NewShapeHandle(), lib.TF_DeleteShapeHandle)
    dimension = own(lib.TF_NewDimensionHandle(), lib.TF_DeleteDimensionHandle)
    call(lib.TF_ShapeInferenceContextGetInput, context, index, shape)
    rank = lib.TF_ShapeInferenceContextRank(context, shape)
    sizes = []
    for axis in range(rank):
        lib.TF_ShapeInferenceContextDim(context, shape, axis, dimension)
        sizes.append(lib.TF_DimensionHandleValue(dimension))
    return None if rank < 0 else as_shape(sizes)


def _infer(rule: Callable[..., Sequence[Any]], context: Pointer) -> None:
    shapes = rule(*(_input_shape(context, i) for i in range(lib.TF_ShapeInferenceContextNumInputs(context))))
    for index, sizes in enumerate(map(as_shape, shapes)):
        if sizes is None:
            continue
        shape = own(lib.TF_ShapeInferenceContextScalar(context), lib.TF_DeleteShapeHandle)
        for size in sizes:
            vector = lib.TF_ShapeInferenceContextVectorFromSize(
                context, ffi.cast("size_t", -1 if size is None else size)
            )
            call(
                lib.TF_ShapeInferenceContextConcatenateShapes,
                context,
                shape,
                own(vector, lib.TF_DeleteShapeHandle),
                shape,
            )
        call(lib.TF_ShapeInferenceContextSetOutput, context, index, shape)


def numpy_op(
    name: str,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    attrs: Sequence[str] = (),
    shapes: Callable[..., Sequence[Any]] | None = None,
    stateful: bool = True,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function of arrays as the op `pytfc.ops.NAME`, and gives that op in its place.

    Inputs, outputs and attrs are written as in TensorFlow: "x: T", "T: {float, double}", "scale: float = 2".
    The function takes read-only arrays, and as keywords the attrs that do not follow from them. `shapes`
    takes a shape for each input tensor, and gives a list with one for each output. With
    `stateful=False`, the library may run it just once for equal inputs.
    """
    if not is_public(name):
        raise ValueError(f"The name of an op begins with a capital letter, but got {name!r}")
    adders = (
        lib.TF_OpDefinitionBuilderAddInput,
        lib.TF_OpDefinitionBuilderAddOutput,
        lib.TF_OpDefinitionBuilderAddAttr,
    )
    specs = [
        (add, c_text(spec))
        for add, group in zip(adders, (inputs, outputs, attrs), strict=True)
        for spec in group
    ]

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        kernel = _Kernel(function)
        c_types = ffi.typeof(lib.TF_NewKernelBuilder).args
        infer = NULL
        if shapes:
            infer = _callbacks.callback(
                "void (*)(TF_ShapeInferenceContext *, TF_Status *)", lambda c: _infer(shapes, c)
            )
        definition = lib.TF_NewOpDefinitionBuilder(name.encode())
        for add, spec in specs:
            add(definition, spec)
        lib.TF_OpDefinitionBuilderSetIsStateful(definition, stateful)
        lib.TF_OpDefinitionBuilderSetShapeInferenceFunction(definition, infer)
        call(lib.TF_RegisterOpDefinition, definition)
        op: Any = getattr(ops, name)
        kernel.signature = op._signature
        create = ffi.callback(c_types[2], kernel.create)
        compute = ffi.callback(c_types[3], kernel.compute)
        _kept.extend([infer, create, compute])
        builder = lib.TF_NewKernelBuilder(name.encode(), b"CPU", create, compute, _callbacks.RELEASE)
        call(lib.TF_RegisterKernelBuilder, name.encode(), builder)
        op.__doc__ = function.__doc__
        return op  # type: ignore[no-any-return]

    return register
