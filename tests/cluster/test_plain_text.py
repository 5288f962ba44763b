"""Plain text off loopback is refused.

The programs run on a copy of the core without its grpc module, so they can open no socket. A cluster
that gets past the check fails for lack of that module.
"""

import os
import shutil
import subprocess
import sys

import pytest

from support import libraries

PROGRAM = """
import os, pytfc
from pytfc import cli, errors
from pytfc._binding._calls import call, lib

def new_server(cluster, insecure=False):
    definition = cluster.server_def()
    call(lib.TFC_NewServerInsecure if insecure else lib.TF_NewServer, definition, len(definition))

def connect(cluster, **options):
    pytfc.Context().connect(cluster, **options)

def group(cluster, **options):
    pytfc.collectives.Group(cluster, context=pytfc.Context(), **options)

def is_refused(start, addresses, **options):
    try:
        start(pytfc.ClusterSpec({"worker": addresses}), **options)
    except errors.FailedPreconditionError as error:
        assert "insecure=True" in str(error) and "TFC_INSECURE=1" in str(error), error
        return True
    except errors.UnimplementedError as error:
        assert "grpc module" in str(error), error
        return False
    raise AssertionError("the module was found")

for start in pytfc.Server, new_server, connect, group:
    for host in "127.0.0.1", "127.8.9.10", "localhost", "LocalHost", "[::1]":
        assert not is_refused(start, [f"{host}:1", "localhost:2"]), host
    for host in "192.0.2.1", "0.0.0.0", "[::]", "[2001:db8::1]", "localhost.invalid", "127.0.0.1.invalid":
        for addresses in [f"{host}:1"], ["localhost:2", f"{host}:1"]:
            for value in "", "0", "1":
                os.environ["TFC_INSECURE"] = value
                assert is_refused(start, addresses) == (value != "1"), (start, addresses, value)
            del os.environ["TFC_INSECURE"]
            assert not is_refused(start, addresses, insecure=True)

for options in [], ["--insecure"]:
    assert cli.main(["serve", "--cluster", "192.0.2.1:1", *options]) == 1
"""


@pytest.mark.usefixtures("start")
def test_every_way_to_become_a_worker_refuses_plain_text_off_loopback(tmp_path):
    core = shutil.copy(libraries.our_library(), tmp_path / "libtensorflow.so.2")
    environment = {**os.environ, "PYTFC_LIBRARY": str(core), "PYTHONPATH": str(libraries.ROOT)}
    environment.pop("TFC_INSECURE", None)
    check = "import pytfc; pytfc.Server(pytfc.ClusterSpec({'worker': ['127.0.0.1:0']}))"

    def run(program):
        return subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )

    assert "grpc module" in run(check).stderr  # Before any other address is named.
    done = run(PROGRAM)
    assert done.returncode == 0, done.stderr
    refusal, allowed = done.stderr.splitlines()
    assert "--insecure" in refusal
    assert "grpc module" in allowed
