"""A stand-in for buildkitd, which is not packaged: the BuildKit inside a dockerd, on a socket.

With containerd's image store that BuildKit has buildkitd's exporters and its registry cache.
"""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.services import engines

_UPGRADE = b"POST /grpc HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"


@contextmanager
def standin():
    """Gives an address for buildx's `remote` driver."""
    with pytest.MonkeyPatch.context() as patch, socket.socket(socket.AF_UNIX) as listener:
        patch.setenv("TEST_INTEGRATION_USE_SNAPSHOTTER", "1")
        with engines.docker26() as running:
            patch.undo()
            engine = running.host.removeprefix("unix://")
            listener.bind(f"{engine}-buildkit")
            listener.listen()
            _start(_accept, listener, engine)
            yield f"{running.host}-buildkit"
            listener.shutdown(socket.SHUT_RDWR)


def _accept(listener, engine):
    with suppress(OSError):
        while True:
            _start(_join, listener.accept()[0], engine)


def _join(client, engine):
    with client, socket.socket(socket.AF_UNIX) as server:
        server.connect(engine)
        server.sendall(_UPGRADE)
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := server.recv(1)):
            head += byte
        _start(_pass_on, client, server)
        _pass_on(server, client)


def _pass_on(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def _start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
