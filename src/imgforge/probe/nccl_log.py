"""Reads what NCCL logs with NCCL_DEBUG=INFO."""

from __future__ import annotations

import re
from typing import Iterable

_CHANNEL = re.compile(r"NCCL INFO (?:Channel|Ring) \S+ : \S+ -> \S+ (?:\[\w+\] )?via (.+)")
_NETWORK = re.compile(r"NCCL INFO Using network (.+)")
_PROVIDER = re.compile(r"NCCL INFO NET/OFI Selected [Pp]rovider is (\w+)")
_LAYER = re.compile(r"NCCL INFO P2P plugin (?:v\d+ )?(\S+)")


def read_log(lines: Iterable[str]) -> dict[str, list[str]]:
    """The `transports` of NCCL's channels, such as "P2P/CUMEM" or "NET/Socket", and its `warnings`.

    `direct` are the transports that used GPUDirect, `networks` those that NCCL chose, whether or
    not a channel took them, and `providers` those under a libfabric plugin. `layers` are those
    under HPC-X's plugin.
    """
    seen: dict[str, set[str]] = {
        key: set() for key in ("transports", "direct", "networks", "providers", "layers")
    }
    warnings = []
    for line in lines:
        if found := _CHANNEL.search(line):
            transport = "/".join(found[1].strip().split("/")[:2])
            seen["transports"].add(transport)
            if "/GDRDMA" in found[1]:
                seen["direct"].add(transport)
        elif found := _NETWORK.search(line):
            seen["networks"].add(found[1].strip())
        elif found := _PROVIDER.search(line):
            seen["providers"].add(found[1])
        elif found := _LAYER.search(line):
            seen["layers"].add(found[1])
        elif "NCCL WARN " in line:
            warnings.append(line[line.index("NCCL WARN ") :].strip())
    found_once = list(dict.fromkeys(warnings))[:6]
    return {**{key: sorted(names) for key, names in seen.items()}, "warnings": found_once}
