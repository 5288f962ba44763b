"""Short ways for cases to make plugins whose code is in Python."""

import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytfc.conformance.api import Api
from pytfc.conformance.registry import Skip
from pytfc.errors import Code

_numbers = itertools.count()
_ENTRY_PARAMETERS = {"TF_InitKernel": "", "TF_InitGraph": "ab", "TF_InitPlugin": "a", "on_load": ""}


def compiled(source: str, *libraries: str) -> str:
    """The path of a new shared library."""
    compiler = shutil.which(os.environ.get("CC", "cc"))
    if not compiler:
        raise Skip("A plugin needs a C compiler")
    path = str(Path.cwd() / f"plugin{next(_numbers)}.{'dll' if sys.platform == 'win32' else 'so'}")
    command = [compiler, "-shared", "-fPIC", "-xc", "-", "-xnone", *libraries, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def plugin(c: Api, **entry_points: Callable[..., None]) -> str:
    """A shared library whose entry points call these functions with `void *`s. `on_load` is a constructor."""
    lines = []
    for name, function in entry_points.items():
        parameters = ", ".join(f"void *{letter}" for letter in _ENTRY_PARAMETERS[name]) or "void"
        address = int(c.ffi.cast("uintptr_t", c.callback(f"void({parameters})", function)))
        call = f"((void (*)({parameters})){address:#x})({', '.join(_ENTRY_PARAMETERS[name])})"
        attribute = "__attribute__((constructor)) " if name == "on_load" else ""
        lines.append(f"{attribute}void {name}({parameters}) {{ {call}; }}")
    return compiled("\n".join(lines))


def fill(c: Api, struct: Any, functions: Mapping[str, Callable[..., Any]]) -> None:
    """Sets members of a struct that are function pointers."""
    for name, function in functions.items():
        setattr(struct, name, c.callback(c.ffi.typeof(getattr(struct, name)), function))


def op_builder(
    c: Api,
    name: str,
    inputs: Sequence[str] = ("x: float",),
    outputs: Sequence[str] = ("y: float",),
    attrs: Sequence[str] = (),
    shapes: Callable[[Any, Any], None] | None = None,
) -> Any:
    builder = c.TF_NewOpDefinitionBuilder(name)
    for kind, specs in (("Input", inputs), ("Output", outputs), ("Attr", attrs)):
        for spec in specs:
            getattr(c, f"TF_OpDefinitionBuilderAdd{kind}")(builder, spec)
    function = c.callback(
        "void(TF_ShapeInferenceContext *, TF_Status *)", shapes or c.TF_ShapeInferenceContextSetUnknownShape
    )
    c.TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, function)
    return builder


def define_op(c: Api, name: str, *specs: Sequence[str], **more: Any) -> None:
    c.TF_RegisterOpDefinition(c.disown(op_builder(c, name, *specs, **more)))  # type: ignore[arg-type]


def kernel_builder(
    c: Api,
    op: str,
    compute: Callable[..., None],
    create: Callable[[Any], None] = lambda _: None,
    delete: Callable[[], None] = lambda: None,
    asynchronous: bool = False,
) -> Any:
    """`compute` gets the context, and if it is asynchronous, `done`."""
    done = ", TF_AsyncOpKernelDoneCallback *" * asynchronous

    def created(ctx: Any) -> Any:
        create(ctx)
        return c.new("int *")

    return (c.TF_NewAsyncKernelBuilder if asynchronous else c.TF_NewKernelBuilder)(
        op,
        "CPU",
        c.callback("void *(TF_OpKernelConstruction *)", created),
        c.callback(f"void(void *, TF_OpKernelContext *{done})", lambda _, *rest: compute(*rest)),
        c.callback("void(void *)", lambda _: delete()),
    )


def register_kernel(c: Api, builder: Any) -> None:
    c.TF_RegisterKernelBuilder(f"Kernel{next(_numbers)}", c.disown(builder))


def kernel_input(c: Api, ctx: Any, index: int = 0) -> Any:
    tensor = c.new("TF_Tensor **")
    c.TF_GetInput(ctx, index, tensor)
    return c.own(tensor[0])


def error_status(c: Api, code: Code, message: str) -> Any:
    status = c.TF_NewStatus()
    c.TF_SetStatus(status, code, message)
    return status


def view_text(c: Api, view: Any) -> str:
    return bytes(c.ffi.buffer(view.data, view.len)).decode()
