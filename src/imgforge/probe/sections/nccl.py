"""The NCCL that torch loads, its settings, and the network plugin that it would open."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from .. import libraries, nccl_settings, with_torch

_PLUGIN_SYMBOL = "ncclNetPlugin_v"


def gather(request: dict[str, Any]) -> dict[str, Any]:
    library = with_torch.call_if_possible(find_library)
    found = library.get("value") or {}
    version = found.get("version")
    settings = nccl_settings.merge(os.environ, nccl_settings.config_files(os.environ, version))
    names = nccl_settings.plugin_names(
        settings.get("NCCL_NET_PLUGIN", {}).get("value", ""), version
    )
    pattern = _PLUGIN_SYMBOL.encode() + rb"(\d+)"
    return {
        "library": library,
        "accepts": sorted(map(int, libraries.strings(found["path"], pattern))) if found else [],
        "settings": settings,
        "plugins": [{"name": n, **with_torch.call_if_possible(open_plugin, n)} for n in names],
        "plugin_files": [os.path.realpath(file) for file in request.get("plugin_files", [])],
    }


def find_library() -> dict[str, Any] | None:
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


def open_plugin(name: str) -> dict[str, Any] | None:
    path = libraries.locate(name)
    if path is None:
        return None
    plugin = libraries.load(name)
    exports = [n for n in range(1, 64) if hasattr(plugin, f"{_PLUGIN_SYMBOL}{n}")]
    return {"path": path, "exports": exports}
