"""Remembers, within one process, what would otherwise be worked out again for every cell."""

import time
from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from imgforge.model.hashing import hash_file

_Value = TypeVar("_Value")
_Result = TypeVar("_Result")
_KEPT = 64
# Longer than a tick of any file system's clock. Within one, a second write would leave no trace.
_SETTLED_NS = 3_000_000_000


def by_identity(function: Callable[[_Value], _Result]) -> Callable[[_Value], _Result]:
    """A cache for frozen values that cannot be hashed. It holds each, so that no id is reused."""
    known: dict[int, tuple[_Value, _Result]] = {}

    @wraps(function)
    def remembering(value: _Value) -> _Result:
        entry = known.get(id(value))
        if entry is None:
            if len(known) >= _KEPT:
                known.clear()
            entry = known[id(value)] = value, function(value)
        return entry[1]

    return remembering


def hash_file_once(path: Path) -> str:
    """Reads it again after any write: unlike the mtime, the ctime cannot be set back."""
    stat = path.stat()
    if time.time_ns() - stat.st_ctime_ns < _SETTLED_NS:
        return hash_file(path)
    return _hash(path, (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=1 << 16)
def _hash(path: Path, _state: tuple[int, ...]) -> str:
    return hash_file(path)
