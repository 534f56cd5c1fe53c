"""The libnccl that a job would use, and the tables that it carries as text."""

from __future__ import annotations

import ctypes
import re
import sys
from typing import Any

from . import libraries
from .elf import Elf, ElfError


def find() -> dict[str, Any] | None:
    """Loads foreign code: call it in a child."""
    torch = sys.modules.get("torch")
    paths = libraries.mapped("libnccl") if torch else [libraries.locate("libnccl.so.2")]
    for path in filter(None, paths):
        code = ctypes.c_int()
        libraries.load(path).ncclGetVersion(ctypes.byref(code))
        return {"path": path, "version": split_version(code.value)}
    # Some builds of torch link NCCL statically.
    for path in libraries.mapped("libtorch_cuda"):
        if torch and hasattr(getattr(torch, "_C", None), "_nccl_version"):
            return {"path": path, "version": list(torch.cuda.nccl.version()[:3])}
    return None


def split_version(code: int) -> list[int]:
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)  # the scale changed with 2.9
    return [major, *divmod(rest, 100)]


def constants(path: str, pattern: bytes) -> list[str]:
    """The distinct matches among a library's constants, which are a small part of the file."""
    try:
        with Elf(path) as elf:
            start, size = elf.section(".rodata") or (0, len(elf.data))
            found = set(re.compile(pattern).findall(elf.data, start, start + size))
    except ElfError:
        return []
    return sorted(text.decode(errors="replace") for text in found)


def variables(path: str) -> list[str]:
    """The names that a library may read. A linker keeps NCCL_X as the end of TORCH_NCCL_X."""
    prefixed = [f"TORCH_{n}" for n in constants(path, rb"NCCL_(?<=TORCH_NCCL_)[A-Z0-9_]+")]
    return [*constants(path, rb"NCCL_[A-Z0-9_]+"), *prefixed]


def tables(path: str | None) -> dict[str, Any]:
    def read(pattern: bytes) -> list[str]:
        return constants(path, pattern) if path else []

    return {
        "accepts": sorted(map(int, read(rb"ncclNetPlugin_v(\d+)"))),
        "accepts_collnet": sorted(map(int, read(rb"ncclCollNetPlugin_v(\d+)"))),
        "verbs_versions": read(rb"IBVERBS_1\.\d+") + read(rb"MLX5_1\.\d+"),
        "peermem": read(rb"(/sys/[\w/]+)/version\0"),
    }
