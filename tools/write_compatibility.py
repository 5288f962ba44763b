"""Write the table of ops and types in docs/compatibility.md from the library's registry of kernels.

With --check, only say whether the page is up to date.
"""

import argparse
import ctypes
import sys
from collections import defaultdict
from pathlib import Path

from pytfc import _paths
from pytfc._binding import _proto
from pytfc.dtypes import DType

PAGE = Path(__file__).resolve().parents[1] / "docs/compatibility.md"
MARKER = "<!-- tools/write_compatibility.py writes the rest of this page. -->\n"
GROUPS = {
    "floats": ("float16", "bfloat16", "float32", "float64"),
    "complex": ("complex64", "complex128"),
    "signed": ("int8", "int16", "int32", "int64"),
    "unsigned": ("uint8", "uint16", "uint32", "uint64"),
    "quantized": ("qint8", "quint8", "qint16", "quint16", "qint32"),
}


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def registry() -> tuple[list[_proto.Message], list[_proto.Message]]:
    """The signatures of all ops, and the kernels."""
    library = ctypes.CDLL(_paths.core_library())
    library.TF_NewStatus.restype = ctypes.c_void_p
    library.TF_GetAllOpList.restype = library.TF_GetAllRegisteredKernels.restype = ctypes.POINTER(Buffer)
    buffers = (
        library.TF_GetAllOpList(),
        library.TF_GetAllRegisteredKernels(ctypes.c_void_p(library.TF_NewStatus())),
    )
    ops, kernels = (ctypes.string_at(buffer[0].data, buffer[0].length) for buffer in buffers)
    return _proto.decode("OpList", ops)["op"], _proto.decode("KernelList", kernels)["kernel"]


def allowed_types(holder: _proto.Message) -> set[str]:
    return {str(DType(code)) for code in holder.get("allowed_values", {}).get("list", {}).get("type", ())}


def served_types(op: _proto.Message, kernel: _proto.Message) -> str:
    attrs = [attr for attr in op.get("attr", ()) if attr["name"] in ("T", "dtype") and "type" in attr["type"]]
    if not attrs:
        return "as in the signature"
    main_attr = max(attrs, key=lambda attr: str(attr["name"]))
    holders = [
        main_attr,
        *(item for item in kernel.get("constraint", ()) if item["name"] == main_attr["name"]),
    ]
    limits = [types for types in map(allowed_types, holders) if types]
    if not limits:
        return "any"
    types = set.intersection(*limits)
    groups = [name for name, members in GROUPS.items() if types.issuperset(members)]
    return ", ".join([*groups, *sorted(types.difference(*(GROUPS[name] for name in groups)))])


def table() -> str:
    ops, kernels = registry()
    signatures = {op["name"]: op for op in ops}
    by_types = defaultdict(list)
    for kernel in kernels:
        if kernel["device_type"] == "CPU" and not kernel["op"].startswith("_"):
            by_types[served_types(signatures[kernel["op"]], kernel)].append(kernel["op"])
    count = sum(map(len, by_types.values()))
    lines = [
        f"{count} ops have a kernel. The types are those of attr `dtype`, or else `T`.",
        "",
        *(f"- *{name}*: {', '.join(members)}" for name, members in GROUPS.items()),
        "",
        "| Types | Ops |",
        "|---|---|",
        *(f"| {types} | {', '.join(sorted(names))} |" for types, names in sorted(by_types.items())),
    ]
    return "\n".join(["", *lines, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    checks = parser.parse_args().check
    page = PAGE.read_text(encoding="utf-8")
    fresh = page[: page.index(MARKER)] + MARKER + table()
    if checks and fresh != page:
        print(f"{PAGE.name} is out of date: run tools/{Path(__file__).name}", file=sys.stderr)
        return 1
    if not checks:
        PAGE.write_text(fresh, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
