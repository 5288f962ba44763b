"""What the library asks of Windows itself: its loader, its heap and its locale."""

import locale
import os
import shutil

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support import libraries, programs


def test_a_plugin_that_links_the_import_library(tmp_path):
    plugin, source = tmp_path / "\N{SNOWMAN}.dll", libraries.ROOT / "examples/plugins/scale_op.c"
    import_library = libraries.our_library().with_suffix(".lib")
    programs.run(os.environ["CC"], "-shared", f"-I{libraries.INCLUDE}", source, import_library, "-o", plugin)
    pytfc.load_pluggable_library(plugin)
    assert ops.ScaleBy([1.0, 2.0], factor=3.0).numpy().tolist() == [3, 6]


def test_the_library_works_from_a_folder_of_any_name(tmp_path):
    folder = shutil.copytree(libraries.our_library().parent, tmp_path / "biblioth\xe8que \u5e93")
    code = "from pytfc import ops; print(ops.Neg(2).item())"
    assert programs.python(code, env={"PYTFC_LIBRARY": str(folder / "tensorflow.dll")}) == "-2\n"


def test_a_module_that_is_left_out_says_so():
    with pytest.raises(errors.UnimplementedError, match="needs the grpc module"):
        pytfc.Server(pytfc.ClusterSpec({"worker": ["127.0.0.1:0"]}, "worker", 0))


def test_numbers_are_the_same_in_every_locale():
    numbers = np.array([1.5e-30, np.nan, -np.inf])
    try:
        locale.setlocale(locale.LC_NUMERIC, "de-DE")
        assert ops.AsString(numbers, shortest=True).numpy().tolist() == [b"1.5e-30", b"nan", b"-inf"]
        assert ops.StringToNumber("1.5e-30", out_type=pytfc.float64).item() == 1.5e-30
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


def test_64_bits_are_printed():
    assert ops.AsString(np.int64(-(2**62))).item() == b"-4611686018427387904"
