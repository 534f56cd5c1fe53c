"""The address at which other nodes reach this one. Its name for ssh or kubectl need not resolve."""

from __future__ import annotations

import contextlib
import fcntl
import ipaddress
import socket
import struct
from pathlib import Path
from typing import Any, Mapping

from imgforge.node.cards import text_of
from imgforge.node.demands import nccl_selects

_GET_FLAGS, _GET_ADDRESS = 0x8913, 0x8915
_RUNNING = 0x40
_LOCAL = ("docker", "virbr", "br-", "cni", "lo")  # as a rule, no other machine reaches these


def gather(request: Mapping[str, Any]) -> dict[str, Any]:
    """`interfaces` is a value of NCCL_SOCKET_IFNAME. `port` was free a moment ago."""
    found, wanted = addresses(), request.get("interfaces") or ""
    name = choose(list(found), wanted, _routed())
    address = found.get(name, "127.0.0.1")
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as listener:
        listener.bind(("", 0))
        port = listener.getsockname()[1]
    return {"address": address, "interface": name, "port": port}


def choose(names: list[str], wanted: str, routed: list[str]) -> str:
    def rank(name: str) -> tuple[bool, ...]:
        unfit = not nccl_selects(wanted, name)
        return unfit, name == "lo", name.startswith(_LOCAL), name not in routed

    return min(names, key=rank, default="lo")


def addresses() -> dict[str, str]:
    """Of each interface that has a link: its IPv4 address, or else a global IPv6 one."""
    rows = [line.split() for line in text_of(Path("/proc/net/if_inet6")).splitlines()]
    six = {row[5]: str(ipaddress.IPv6Address(int(row[0], 16))) for row in rows if row[3] == "00"}
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        for _, name in socket.if_nameindex():
            asked = struct.pack("40s", name.encode())
            with contextlib.suppress(OSError):
                if (
                    struct.unpack_from("H", fcntl.ioctl(handle, _GET_FLAGS, asked), 16)[0]
                    & _RUNNING
                ):
                    if name in six:
                        found[name] = six[name]
                    found[name] = socket.inet_ntoa(fcntl.ioctl(handle, _GET_ADDRESS, asked)[20:24])
    return found


def _routed() -> list[str]:
    """The interfaces that have a default route."""
    rows = [line.split() for line in text_of(Path("/proc/net/route")).splitlines()]
    return [row[0] for row in rows if row[1:2] == ["00000000"]]
