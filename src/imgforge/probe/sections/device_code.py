"""The GPU targets of each library in the site folders, and of each that torch maps."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress
from typing import Any

from .. import fatbin, libraries, with_torch
from ..binaries import SharedObject, shared_objects
from ..elf import Elf, ElfError

_NO_GPU_MESSAGE = re.compile(rb"ompiled with(?:out)? (?:GPU|CUDA)")  # a plain start is fast
_REFUSAL = re.compile(rb"(?i)(not compiled with|compiled without) (GPU|CUDA)")
_SEARCH_LIMIT = 64 << 20


def gather(request: dict[str, Any]) -> dict[str, Any]:
    mapped = with_torch.call_if_possible(in_use).get("value", [])
    files = {path: SharedObject(path, os.path.basename(path), None) for path in mapped}
    files.update((found.path, found) for found in shared_objects())
    described = []
    for file in files.values():
        with suppress(ElfError), Elf(file.path) as elf:  # the loader's checks report broken files
            described.append({**file._asdict(), "mapped": file.path in mapped, **_read(elf, file)})
    return {"files": described}


def in_use() -> list[str]:
    """What torch has mapped, and the loader's NCCL where torch has none."""
    if not libraries.mapped("libnccl"):
        with suppress(OSError):
            libraries.locate("libnccl.so.2")
    return libraries.mapped()


def _read(elf: Elf, file: SharedObject) -> dict[str, Any]:
    section = elf.section(".nv_fatbin")
    if section:
        elf.data.madvise(mmap.MADV_RANDOM)  # read-ahead would pull in gigabytes of payload
        targets, whole = fatbin.targets(elf.data, *section)
        return {"targets": targets, "whole": whole}
    extension = file.distribution not in (None, "torch")
    return {"targets": {}, "whole": True, "refusal": _refusal(elf) if extension else None}


def _refusal(elf: Elf) -> str | None:
    """What a torch extension says in place of a GPU operator that was left out of its build."""
    start, size = elf.section(".rodata") or (0, 0)
    if size <= _SEARCH_LIMIT and "libc10.so" in elf.needed:
        for near in _NO_GPU_MESSAGE.finditer(elf.data[start : start + size]):
            if found := _REFUSAL.search(near.string, max(0, near.start() - 5), near.end()):
                return found[0].decode()
    return None
