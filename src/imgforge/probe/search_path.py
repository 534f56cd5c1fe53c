"""Where glibc's loader looks for a library, apart from what the asking file itself says."""

from __future__ import annotations

import functools
import glob
import os
import platform
import re
import struct
from contextlib import suppress
from pathlib import Path

MULTIARCH = f"/usr/lib/{platform.machine()}-linux-gnu"
DEFAULT_FOLDERS = (MULTIARCH[4:], MULTIARCH, "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"


def environment_folders() -> list[str]:
    return [folder for folder in re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", "")) if folder]


def preloaded() -> list[str]:
    return os.environ.get("LD_PRELOAD", "").replace(":", " ").split() + _words("/etc/ld.so.preload")


@functools.lru_cache(maxsize=None)
def cache() -> dict[str, list[str]]:
    with suppress(OSError):
        return parse_cache(Path("/etc/ld.so.cache").read_bytes())
    return {}


def parse_cache(data: bytes) -> dict[str, list[str]]:
    """The files under each name, best first. Those for special CPUs are left out."""
    found: dict[str, list[str]] = {}
    with suppress(ValueError, struct.error):
        data = data[data.index(_CACHE_MAGIC) :]
        for number in range(struct.unpack_from("<I", data, 20)[0]):
            *places, hardware = struct.unpack_from("<4xII4xQ", data, 48 + 24 * number)
            name, path = (os.fsdecode(data[at : data.index(b"\0", at)]) for at in places)
            if not hardware:
                found.setdefault(name, []).append(path)
    return found


def configured_folders(file: str = "/etc/ld.so.conf", depth: int = 4) -> list[tuple[str, str]]:
    """What the next `ldconfig` will read, in order: each folder, and the file that lists it."""
    found = []
    words = iter(_words(file))
    for word in words:
        if word != "include":
            found.append((word.rstrip("/"), file))
        elif depth:
            pattern = os.path.join(os.path.dirname(file), next(words, ""))
            for included in sorted(glob.glob(pattern)):
                found += configured_folders(included, depth - 1)
    return found


def system_candidates(name: str) -> list[str]:
    return [*cache().get(name, ()), *(f"{folder}/{name}" for folder in DEFAULT_FOLDERS)]


@functools.lru_cache(maxsize=None)
def known_names() -> frozenset[str]:
    """The names that a search with no RPATH could find."""
    listed = (name for folder in environment_folders() for name in listing(folder))
    return frozenset((*cache(), *listed, *listing(MULTIARCH)))


def listing(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []


def _words(file: str) -> list[str]:
    with suppress(OSError):
        return re.sub("#.*", "", Path(file).read_text(errors="replace")).split()
    return []
