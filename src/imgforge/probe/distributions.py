"""The Python distributions that this interpreter can see."""

from __future__ import annotations

import functools
import re
import sys
import threading
from importlib import metadata

_lock = threading.Lock()


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed() -> dict[str, metadata.Distribution]:
    """By canonical name. Of two with one name, the first on the path is the one imported."""
    with _lock:
        return dict(_installed(tuple(sys.path)))


@functools.lru_cache(maxsize=1)
def _installed(path: tuple[str, ...]) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(path)):
        name = distribution.metadata["Name"]
        if name:
            found.setdefault(canonical(name), distribution)
    return found
