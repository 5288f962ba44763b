"""Our headers against stock's: the same prototypes, layouts and constants, under the same paths."""

import re
import subprocess

import cffi
import pytest

from pytfc._binding import _cdef
from support import libraries

OURS = [f"-I{libraries.INCLUDE}"]
STOCK = [
    "-isystem",
    libraries.stock_folder() / "include",
    "-isystem",
    libraries.stock_folder() / "include/tensorflow",
]
FORWARDING = sorted(
    str(path.relative_to(libraries.INCLUDE)) for path in libraries.INCLUDE.glob("tensorflow/**/*.h")
)
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def compile_and_run(folder, source, flags):
    subprocess.run(
        ["c++", "-std=c++17", "-xc++", "-", *flags, "-o", folder / "program"],
        input=source,
        text=True,
        check=True,
    )
    return subprocess.run([folder / "program"], capture_output=True, text=True, check=True).stdout


def describing_program():
    """Prints the type of each function and field, each layout and each constant that our headers declare."""
    ffi = cffi.FFI()
    ffi.cdef(_cdef.declarations(libraries.INCLUDE))
    lines = [
        f"TYPE({name});" for name in _cdef.function_names(libraries.INCLUDE) if not name.startswith("TFC_")
    ]
    for name in ffi.list_types()[0]:
        ctype = ffi.typeof(name)
        if name.startswith("TFC_"):
            continue
        if ctype.kind == "enum":
            lines += [f"VALUE({constant});" for constant in [f"sizeof({name})", *ctype.relements]]
        elif ctype.kind == "struct" and ctype.fields:
            lines += [f"VALUE(sizeof({name})); VALUE(alignof({name}));"]
            for field, _ in ctype.fields:
                lines += [f"VALUE(offsetof({name}, {field})); TYPE({name}::{field});"]
    includes = "".join(f'#include "{path}"\n' for path in ["stdbool.h", *FORWARDING])
    return f"""{includes}
        #include <cxxabi.h>
        #include <cstdio>
        #include <typeinfo>
        #define VALUE(x) printf("%s = %ld\\n", #x, (long)(x))
        #define TYPE(x) printf("%s: %s\\n", #x, abi::__cxa_demangle(typeid(decltype(x)).name(), 0, 0, 0))
        int main() {{ {" ".join(lines)} }}"""


def test_declarations_equal_stocks(tmp_path):
    # Stock also has a C++ overload of this name, which is no part of the C ABI.
    source = describing_program().replace(
        "TYPE(TFE_NewTensorHandle)", "TYPE(TFE_NewTensorHandle((const TF_Tensor *)0, (TF_Status *)0))"
    )
    ours = compile_and_run(tmp_path, source, OURS).splitlines()
    stock = (
        compile_and_run(tmp_path, source, STOCK)
        .replace("TSL_Code", "TF_Code")
        .replace(": void const (", ": void (")
        .splitlines()
    )
    assert len(ours) > 600
    assert ours == stock


@pytest.mark.parametrize(
    "compiler", [["cc", "-xc", "-std=c11", "-Wstrict-prototypes"], ["c++", "-xc++", "-std=c++11"]]
)
def test_each_header_stands_alone(compiler):
    subprocess.run([*compiler, *STRICT, *OURS, "-fsyntax-only", *libraries.INCLUDE.rglob("*.h")], check=True)


def preprocess(path, flags, *options):
    command = ["c++", "-xc++", "-E", *options, *flags, "-"]
    return subprocess.run(
        command, input=f'#include "{path}"', capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("path", FORWARDING)
def test_each_path_gives_stocks_guards_and_functions(path):
    declared = set(_cdef.function_names(libraries.INCLUDE))

    def names(flags):
        guards = re.findall(r"#define (TENSORFLOW_C(?:ORE)?_\w+_H_)", preprocess(path, flags, "-dM"))
        return {*guards, *declared.intersection(re.findall(r"\w+", preprocess(path, flags)))}

    assert names(STOCK) - names(OURS) == set()


STRING_PROGRAM = r"""
#include <cstdio>
#include <random>
#include "tensorflow/core/platform/ctstring.h"
static int references;
int main() {
  TStringOwnerCApi owner = {[](TStringOwnerCApi *) { references++; },
                            [](TStringOwnerCApi *) { return !--references; }, 0};
  const char *text = "The quick brown fox jumps over the lazy dog, and then it does the same thing again.";
  std::mt19937 random(1);
  TF_TString cells[2];
  for (TF_TString &cell : cells) TF_TString_Init(&cell);
  for (int step = 0; step < 4000; step++) {
    size_t which = random() % 2, size = random() % 60;
    TF_TString *a = &cells[which], *b = &cells[1 - which];
    switch (random() % 11) {
      case 0: TF_TString_Copy(a, text + step % 9, size); break;
      case 1: TF_TString_AppendN(a, text, size); break;
      case 2: TF_TString_Append(a, b); break;
      case 3: TF_TString_Resize(a, size, '.'); break;
      case 4: TF_TString_AssignView(a, text + 3, size); break;
      case 5: TF_TString_AssignViewWithOwner(a, text + 5, size, &owner); break;
      case 6: TF_TString_Assign(a, b); break;
      case 7: TF_TString_Move(a, b); break;
      case 8: TF_TString_Reserve(a, size); break;
      case 9: if (TF_TString_GetSize(a)) TF_TString_GetMutableDataPointer(a)[0] = '!'; break;
      default: TF_TString_Dealloc(a); TF_TString_Init(a);
    }
    printf("%d %d %.*s\n", references, TF_TString_GetType(a), (int)TF_TString_GetSize(a),
           TF_TString_GetDataPointer(a));
  }
  for (TF_TString &cell : cells) TF_TString_Dealloc(&cell);
}
"""


def test_inline_strings_behave_as_stocks(tmp_path):
    ours = compile_and_run(tmp_path, STRING_PROGRAM, [*OURS, "-fsanitize=address,undefined"])
    assert ours.splitlines() == compile_and_run(tmp_path, STRING_PROGRAM, STOCK).splitlines()
