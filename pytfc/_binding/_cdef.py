"""Turns the public headers into declarations for cffi, by the rules in tf_c_api/macros.h."""

import re
from pathlib import Path

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CPLUSPLUS = re.compile(r"^#ifdef __cplusplus\n.*?^#(?:else|endif)", re.DOTALL | re.MULTILINE)
_DIRECTIVE = re.compile(r"^#(?:.*\\\n)*.*|TFC_(?:BEGIN|END)_DECLS|TFC_DEFAULT\(\w+\)", re.MULTILINE)
_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def _flatten(include_dir: Path, name: str, seen: set[str]) -> str:
    if name in seen or name.endswith("_inline.h"):
        return ""
    seen.add(name)
    text = _CPLUSPLUS.sub("", _COMMENT.sub("", (include_dir / name).read_text(encoding="utf-8")))
    included = [_flatten(include_dir, other, seen) for other in _INCLUDE.findall(text)]
    return "".join(included) + _DIRECTIVE.sub("", text)


def declarations(include_dir: str | Path) -> str:
    """Every type and function of tf_c_api.h, as plain C."""
    text = _flatten(Path(include_dir), "tf_c_api.h", set())
    return re.sub(r"\bTF_Bool\b", "unsigned char", text.replace("TF_CAPI_EXPORT", ""))


def function_names(include_dir: str | Path) -> list[str]:
    return re.findall(r"TF_CAPI_EXPORT[^(]*?(\w+)\(", _flatten(Path(include_dir), "tf_c_api.h", set()))
