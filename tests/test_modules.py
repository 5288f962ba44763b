"""The optional modules share a machine, and a process, with other versions and users of their libraries."""

import os
import sysconfig

from support import libraries
from support.programs import python, run

TOOLS = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]), "LD_PRELOAD": ""}
BLAS = ("dgemm_", "dgemv_", "dger_", "dsymv_", "dsyr2k_", "dsyrk_", "dtrmm_", "dtrsm_")


@libraries.needs_module("grpc")
def test_a_library_of_another_version_only_leaves_its_module_out(tmp_path):
    (tmp_path / "include/grpc").mkdir(parents=True)
    (tmp_path / "include/grpc/grpc.h").write_text("#error A release with another interface")
    options = "-GNinja", f"-DCMAKE_PREFIX_PATH={tmp_path}", "-DCMAKE_CXX_COMPILER=NOTFOUND"
    printed = run("cmake", "-S", libraries.ROOT / "c_api", "-B", tmp_path / "build", *options, env=TOOLS)
    assert "Leaving out the grpc module: it does not build with these versions" in printed
    assert "another interface" in (tmp_path / "build/trials/grpc/log.txt").read_text()
    targets = run("ninja", "-C", tmp_path / "build", "-t", "targets", "all", env=TOOLS)
    assert "pytfc_codecs:" in targets and "pytfc_grpc" not in targets


@libraries.needs_module("grpc")
def test_the_programs_own_grpc_log_stays_on():
    source = """
        import ctypes, pytfc

        gpr, lines = ctypes.CDLL("libgpr.so"), []
        listener = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lines.append)
        gpr.gpr_set_log_function(listener)
        with pytfc.Server(pytfc.ClusterSpec({"worker": ["127.0.0.1:0"]}, "worker", 0)):
            gpr.gpr_log_message(b"file", 1, 2, b"an error of the program's")
            print(len(lines))
    """
    assert python(source) == "1\n"


@libraries.needs_module("linalg")
def test_our_blas_serves_nothing_else(our_library):
    assert libraries.exported(our_library.with_name("libpytfc_linalg.so")) == {"pytfc_module_entry"}


@libraries.needs_module("linalg")
def test_a_blas_that_was_loaded_first_is_not_called(tmp_path):
    traps = "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in BLAS)
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "blas.so", input=traps)
    source = """
        import ctypes, sys
        import numpy as np
        from pytfc import ops

        x = np.random.default_rng(0).random((200, 200))
        x = x @ x.T + np.eye(200)
        expected = np.linalg.eigvalsh(x)
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
        ops.Cholesky(x), ops.Qr(x), ops.MatrixInverse(x)
        print(np.allclose(ops.SelfAdjointEigV2(x)[0].numpy(), expected))
    """
    assert python(source, tmp_path / "blas.so") == "True\n"


def test_free_threaded_python_is_refused_by_name():
    source = """
        import sysconfig

        sysconfig.get_config_vars()["Py_GIL_DISABLED"] = 1
        try:
            import build
        except SystemExit as refusal:
            print(refusal)
    """
    assert "does not support free-threaded Python" in python(source)
