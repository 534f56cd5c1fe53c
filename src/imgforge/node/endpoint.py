"""What it takes to make this node one end of an RDMA test."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Any, Mapping

from imgforge.node import address, listener, network_facts


def gather(request: Mapping[str, Any]) -> dict[str, Any]:
    network = network_facts.read()
    return {
        "ports": [asdict(port) for port in network.ports],
        "devices": {name: asdict(device) for name, device in network.devices.items()},
        "address": address.gather(request)["address"],
        "cpus": sorted(os.sched_getaffinity(0)),
        "taken": sorted(listener.listening()),
    }
