"""A private network for servers under test, since TensorFlow's listen on every interface."""

import contextlib
import ctypes
import os
import socket
import struct
import sys
from pathlib import Path

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 1


def isolate_network(with_new_user: bool = True) -> bool:
    """Moves this thread, and all that it starts, to a network with only loopback. False if it may not.

    A process without privileges needs a new user namespace for that, and must have only one thread.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    unshare = ctypes.CDLL(None).unshare
    user = os.getuid()
    group = os.getgid()
    if unshare(_NEW_NETWORK) != 0:
        if not with_new_user or unshare(_NEW_USER | _NEW_NETWORK) != 0:
            return False
        with contextlib.suppress(OSError):
            for name, line in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(line)
    try:
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    except OSError:
        return False
    return True


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]
