"""A worker answers what is malformed or too large with a status, and goes on serving."""

import random
import socket
import struct

from cluster.tasks import connect, device, serve
from pytfc.conformance.network import free_addresses
from support import libraries

pytestmark = libraries.needs_module("grpc")
METHODS = {
    "tensorflow.eager.EagerService": "Enqueue RunComponentFunction CreateContext UpdateContext KeepAlive",
    "tensorflow.WorkerService": "RecvTensor RecvBuf CompleteGroup CompleteInstance",
    "tensorflow.CoordinationService": "RegisterTask Barrier InsertKeyValue Heartbeat",
}
DATA, HEADERS, SETTINGS = 0, 1, 4


def send_malformed(_, address):
    import grpc

    codes, rng = set(), random.Random(0)
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        for service, names in METHODS.items():
            for name in names.split():
                for cut_short in b"\x0a\x7f", b"\x08" + b"\xff" * 11, rng.randbytes(99) + b"\x0a\x7f":
                    codes.add(
                        channel.unary_unary(f"/{service}/{name}").future(cut_short, timeout=30).code().name
                    )
        return codes, channel.unary_unary("/no.Such/Method").future(b"", timeout=30).code().name


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def send_raw(_, address):
    """Bytes that are not HTTP/2, and then a call that announces 4 GB and ends. Gives that call's answer."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), 30) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\n\r\n" * 9)
    headers = {
        b":method": b"POST",
        b":scheme": b"http",
        b":path": b"/tensorflow.eager.EagerService/Enqueue",
        b":authority": b"worker",
        b"content-type": b"application/grpc",
        b"te": b"trailers",
    }
    block = b"".join(bytes([0, len(key), *key, len(value), *value]) for key, value in headers.items())
    with socket.create_connection((host, int(port)), 30) as peer, peer.makefile("rb") as answers:
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b""))
        peer.sendall(frame(HEADERS, 4, 1, block) + frame(DATA, 1, 1, b"\0\xff\xff\xff\xff" + bytes(1000)))
        while True:
            size, (kind, _, stream) = (
                int.from_bytes(answers.read(3), "big"),
                struct.unpack(">BBI", answers.read(6)),
            )
            payload = answers.read(size)
            if stream == 1 and (kind != HEADERS or b"grpc-status" in payload):
                return kind, payload


def negate(task):
    return task.value(task.run("Neg", 1.0, device=device(1)))


def field(number, payload):
    assert len(payload) < 1 << 14
    return bytes([number << 3 | 2, len(payload) & 127 | 128, len(payload) >> 7]) + payload


def send_op_as_component(_, address, server_def):
    """Clients mark only functions as components."""
    import grpc

    context_id = (1).to_bytes(8, "little")
    attrs = [(b"dtype", b"\x30\x01"), (b"shape", field(7, b"")), (b"shared_name", field(2, b"v"))]
    operation = b"\x08\x01\x38\x01" + field(2, b"VarHandleOp")
    operation += b"".join(field(5, field(1, name) + field(2, value)) for name, value in attrs)
    requests = {
        "CreateContext": field(1, server_def) + b"\x39" + context_id,
        "Enqueue": b"\x09" + context_id + field(3, field(2, operation)),
    }
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        calls = {name: channel.unary_unary(f"/tensorflow.eager.EagerService/{name}") for name in requests}
        return [calls[name].future(request, timeout=30).code().name for name, request in requests.items()]


def own_server_def(task, addresses):
    return task.server_def(addresses, 1)[0]


def test_an_op_that_is_marked_as_a_component_has_its_device(start):
    addresses = dict(enumerate(free_addresses(2)))
    worker, other = start("ours"), start(None)
    worker.do(serve, addresses, 1)
    assert other.do(send_op_as_component, addresses[1], worker.do(own_server_def, addresses)) == ["OK", "OK"]


def test_bad_messages(start):
    addresses = dict(enumerate(free_addresses(2)))
    client, worker, other = start("ours"), start("ours"), start(None)
    worker.do(serve, addresses, 1)
    client.do(connect, addresses)
    codes, unknown = other.do(send_malformed, addresses[1])
    assert codes <= {"INVALID_ARGUMENT", "INTERNAL"}
    assert unknown == "UNIMPLEMENTED"
    kind, answer = other.do(send_raw, addresses[1])
    assert kind != DATA
    assert b"grpc-status\x010" not in answer
    assert client.do(negate) == -1
