"""What it takes to make this node one end of an RDMA test."""

from __future__ import annotations

import os
from typing import Any, Mapping

from imgforge.node import address, cards, listener


def gather(request: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **cards.gather(request),
        "address": address.gather(request)["address"],
        "cpus": sorted(os.sched_getaffinity(0)),
        "taken": sorted(listener.listening()),
    }
