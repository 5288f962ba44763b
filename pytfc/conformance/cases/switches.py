"""Switches for XLA and TFRT, which keep their value and change no result."""

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import Context, Graph, Session, buffer_bytes
from pytfc.conformance.registry import case


@case(each=["TF_SetXlaEnableLazyCompilation", "TF_SetTfXlaCpuGlobalJit"])
def setter_gives_the_earlier_value(c: Api, setter: str) -> None:
    assert [getattr(c, setter)(value) for value in (1, 0, 1)] == ["Lazy" in setter, 1, 0]


@case()
def constant_folding(c: Api) -> None:
    assert c.TF_GetXlaConstantFoldingDisabled() == 0
    c.TF_SetXlaConstantFoldingDisabled(1)
    assert c.TF_GetXlaConstantFoldingDisabled() == 1


@case()
def auto_jit_mode(c: Api) -> None:
    assert c.TF_GetXlaAutoJitEnabled() == 0
    for mode, enabled in ("2", 1), ("0", 0), ("single-gpu(1)", 1), ("-1", 0):
        c.TF_SetXlaAutoJitMode(mode)
        assert c.TF_GetXlaAutoJitEnabled() == enabled


@case()
def session_results_do_not_change(c: Api) -> None:
    c.TF_InitMain("usage", [1], [c.new("char *[]", [c.new("char[]", b"program"), c.ffi.NULL])])
    graph, options = Graph(c), c.TF_NewSessionOptions()
    c.TF_SetXlaMinClusterSize(8)
    c.TF_EnableXLACompilation(options, 1)
    assert Session(graph, c.TF_NewSession(graph.pointer, options)).run([graph.op("Neg", graph.const(1))]) == [
        -1
    ]


@case()
def eager_results_do_not_change(c: Api) -> None:
    options = c.TFE_NewContextOptions()
    c.TFE_ContextOptionsSetTfrt(options, False)
    context = Context(c, pointer=c.TFE_NewContext(options))
    c.TFE_ContextSetRunEagerOpAsFunction(context.pointer, 1)
    c.TFE_ContextSetJitCompileRewrite(context.pointer, 0)
    assert context.value("Neg", 1.0) == -1
    names = c.TF_NewBuffer()
    c.TFE_GetExecutedOpNames(context.pointer, names)
    assert buffer_bytes(c, names) == b""
