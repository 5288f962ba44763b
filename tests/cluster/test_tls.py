"""Mutual TLS on loopback. Each check has a process of its own, since it matters what else is loaded there."""

import os
from pathlib import Path

import pytest

import pytfc
from pytfc import errors, ops
from pytfc.conformance.network import free_addresses
from support import libraries
from support.programs import python, run

pytestmark = libraries.needs_module("grpc")
WORKER = "/job:worker/replica:0/task:1"
ALLOCATOR = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
void *__libc_malloc(size_t size);
void *malloc(size_t size) { return __libc_malloc(size); }
size_t malloc_usable_size(void *p) { return ((size_t (*)(void *))dlsym(RTLD_NEXT, "malloc_usable_size"))(p); }
"""


def identity(folder, name, authority):
    """A key and a certificate for loopback. An authority signs its own."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    kind = "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"
    subject = "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"
    signer = "-CA", folder / f"{authority}.pem", "-CAkey", folder / f"{authority}.key"
    files = "-keyout", key, "-out", certificate
    run("openssl", "req", *kind, *subject, *files, *(signer if name != authority else ()))
    return pytfc.Tls(folder / "trusted.pem", certificate, key)


def negate(server_tls, client_tls, timeout):
    cluster = pytfc.ClusterSpec({"worker": free_addresses(2)})
    with pytfc.Server(cluster.for_task("worker", 1), tls=server_tls), pytfc.Context() as context:
        context.connect(cluster, tls=client_tls, timeout=timeout)
        with pytfc.device(WORKER):
            return ops.Neg(2.0).numpy()


def only_known_peers_connect(folder):
    identity(folder, "trusted", "trusted")
    stranger, known = identity(folder, "stranger", "stranger"), identity(folder, "known", "trusted")
    saved_on_windows = folder / "windows.pem"
    saved_on_windows.write_text(known.certificate.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert negate(known, known._replace(certificate=saved_on_windows), 60) == -2
    for pair in (known, None), (known, stranger), (stranger, known), (None, known):
        with pytest.raises((errors.UnavailableError, errors.DeadlineExceededError), match=WORKER):
            negate(*pair, 0.4)
    with pytest.raises(errors.Error, match="key is not valid"):
        negate(known._replace(private_key=stranger.private_key), known, 1)


def only_plain_text_works(folder):
    known = identity(folder, "trusted", "trusted")
    with pytest.raises(errors.FailedPreconditionError, match="replaces malloc"):
        negate(known, known, 60)
    assert negate(None, None, 60) == -2


def check_after(first, check, folder, **settings):
    here = Path(__file__).parent
    source = f"import pathlib, sys, test_tls; {first}; test_tls.{check.__name__}(pathlib.Path(sys.argv[1]))"
    python(source, folder, env={"PYTHONPATH": os.pathsep.join(map(str, [here, here.parent])), **settings})


@pytest.fixture
def other_allocator(tmp_path):
    if libraries.SANITIZER:
        return {}  # It is one.
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "allocator.so", input=ALLOCATOR)
    return {"LD_PRELOAD": str(tmp_path / "allocator.so")}


def test_only_known_peers_connect(tmp_path):
    check_after("pass", only_known_peers_connect, tmp_path)


@libraries.unsanitized
def test_beside_stock(tmp_path):
    """Stock exports its own BoringSSL under the names that our gRPC asks OpenSSL for."""
    check_after("import tensorflow", only_known_peers_connect, tmp_path)


def test_beside_stock_and_another_allocator_it_is_refused(tmp_path, other_allocator):
    check_after("import tensorflow", only_plain_text_works, tmp_path, **other_allocator)


def test_beside_both_it_works_if_a_cluster_came_first(tmp_path, other_allocator):
    first = "test_tls.negate(None, None, 60); import tensorflow"
    check_after(first, only_known_peers_connect, tmp_path, **other_allocator)
