"""Lists the GPU targets in a `.nv_fatbin` section from its headers alone.

The section is a row of containers. Each has a header, then entries: a header and a payload.
"""

from __future__ import annotations

import struct
from typing import Any

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<4s2xHQ")  # magic, header size, size of the entries
# Kind, header size, payload size, the code's minor and major version, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_KINDS = {1: "compute", 2: "sm"}  # the others, such as LTO's, cannot be launched
_SUFFIXES = ((1 << 20, "a"), (1 << 21, "f"))


def targets(data: Any, start: int, size: int) -> tuple[dict[str, str], bool]:
    """Each target with its oldest code version, and whether all of the section made sense."""
    found: dict[tuple[int, int, int], tuple[int, int]] = {}
    end = min(start + size, len(data))
    whole = end == start + size
    position = data.find(_MAGIC, start, end)
    whole = whole and (position >= 0 or size == 0)
    while position >= 0:
        following = _container(data, position, end, found)
        whole = whole and following is not None
        position = -1 if following is None else data.find(_MAGIC, following, end)
    named = {}
    for (kind, arch, flags), (major, minor) in sorted(found.items()):
        suffix = next((letter for bit, letter in _SUFFIXES if flags & bit), "")
        named[f"{_KINDS[kind]}_{arch}{suffix}"] = f"{major}.{minor}"
    return named, whole


def _container(
    data: Any, position: int, limit: int, found: dict[tuple[int, int, int], tuple[int, int]]
) -> int | None:
    """Where it ends, or None if it is malformed."""
    if position + _CONTAINER.size > limit:
        return None
    _, header, size = _CONTAINER.unpack_from(data, position)
    end: int = position + header + size
    if header < _CONTAINER.size or end > limit:
        return None
    position += header
    while position < end:
        if position + _ENTRY.size > end:
            return None
        kind, header, payload, minor, major, arch, flags = _ENTRY.unpack_from(data, position)
        position += header + payload
        if header < _ENTRY.size or position > end:
            return None
        if kind in _KINDS:
            key = (kind, arch, flags & (3 << 20))
            found[key] = min(found.get(key, (major, minor)), (major, minor))
    return end
