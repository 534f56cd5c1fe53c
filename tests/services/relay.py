"""Stands between a client and a real server, so that a test can stall or end the server."""

import re
import socket
import threading
from contextlib import suppress


class Relay:
    """`target` and `listen` are (host, port), or the path of a Unix socket."""

    def __init__(self, target, listen=("127.0.0.1", 0)):
        self._target, self._open = target, []
        self._listener = socket.create_server(listen, family=_family(listen))
        self.address = self._listener.getsockname()
        self.heal()

    def heal(self):
        self._stall, self._cut, self._dead, self.met = None, None, False, False

    def stall(self, request):
        """Never answers a request that matches. `met` says whether one came."""
        self._stall = re.compile(request, re.DOTALL)

    def cut(self, request, after):
        """Hangs up that many bytes into each answer to a request that matches."""
        self._cut = (re.compile(request, re.DOTALL), after)

    def die(self):
        """Hangs up on everybody, until `heal`."""
        self._dead = True
        _hang_up(*self._open)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener, *self._open)
        for each in (self._listener, *self._open):
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._dead:
                    client.close()
                    continue
                server, room = socket.socket(_family(self._target)), []
                self._open += [client, server]
                server.connect(self._target)
                for pump in (self._ask, self._answer):
                    threading.Thread(target=pump, args=(client, server, room), daemon=True).start()

    def _ask(self, client, server, room):
        with suppress(OSError):
            while data := client.recv(1 << 18):
                if self._stall and self._stall.search(data):
                    self.met = True
                    return
                if self._cut and self._cut[0].search(data):
                    self.met = True
                    room[:] = [self._cut[1]]
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _answer(self, client, server, room):
        with suppress(OSError):
            while data := server.recv(1 << 18):
                client.sendall(data[: room[0]] if room else data)
                if room:
                    room[0] -= len(data)
                    if room[0] <= 0:
                        break
        _hang_up(client, server)


def _family(address):
    return socket.AF_UNIX if isinstance(address, str) else socket.AF_INET


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
