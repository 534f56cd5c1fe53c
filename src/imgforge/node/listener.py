"""Waits until a TCP port is listened on, without connecting: perftest takes one caller only."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, Mapping

from imgforge.node.cards import text_of

_LISTEN = "0A"


def gather(request: Mapping[str, Any]) -> None:
    """The job's own time limit ends the wait."""
    while request["port"] not in listening():
        time.sleep(0.05)


def listening() -> set[int]:
    tables = (text_of(Path("/proc/net", name)) for name in ("tcp", "tcp6"))
    rows = [line.split() for table in tables for line in table.splitlines()]
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTEN}
