"""The versions that a tag may name, each from the thing itself and not from ENV where it can be."""

from __future__ import annotations

import ctypes
import glob
import os
import platform
import re
from contextlib import suppress
from typing import Any

from .. import child, libraries, with_torch
from ..system import os_release


def gather(request: dict[str, Any]) -> dict[str, Any]:
    """Each name gives all the versions that the image holds of it."""
    held = {
        "python": [platform.python_version()],
        "cuda": re.findall(r"/cuda-([\d.]+)", " ".join(glob.glob("/usr/local/cuda-*.*"))),
        "ofed": _ofed(),
        "ngc": [v for k, v in os.environ.items() if re.fullmatch(r"NVIDIA_\w+_VERSION", k)],
    }
    system, release = os_release()
    if system:
        held[system] = [release]
    for name, version in with_torch.call_if_possible(ask_libraries).get("value", {}).items():
        held.setdefault(name, []).append(version)
    return held


def _ofed() -> list[str]:
    """NGC's MOFED_VERSION stays as it was after OFED is installed, so ask the packages."""
    said = child.command(["ofed_info", "-s"])["output"]
    if found := re.findall(r"-(\d+\.\d+-[\d.]+)", said):
        return found
    # OFED 5.8's verbs are version 58mlnx43, and OFED 24.10's are 2410mlnx54.
    verbs = child.command(["dpkg-query", "-W", "-f", "${Version}", "libibverbs1"])["output"]
    return [
        ".".join(filter(None, parts))
        for parts in re.findall(r"^(?:(\d)(\d)|(\d\d)(\d\d))mlnx", verbs)
    ]


def ask_libraries() -> dict[str, str]:
    found = {}
    if code := _number("libnccl", ["2"], "ncclGetVersion", by_pointer=True):
        found["nccl"] = _dotted(code, 10000 if code >= 10000 else 1000)
    if code := _number("libcudnn", ["9", "8"], "cudnnGetVersion"):
        found["cudnn"] = _dotted(code, 10000 if code >= 90000 else 1000)
    if code := _number("libcublasLt", ["13", "12", "11"], "cublasLtGetVersion"):
        found["cublas"] = _dotted(code, 10000)
    if code := _number("libcudart", ["13", "12", "11.0"], "cudaRuntimeGetVersion", by_pointer=True):
        found["cuda"] = f"{code // 1000}.{code % 1000 // 10}"
    return found


def _dotted(code: int, major: int) -> str:
    return f"{code // major}.{code % major // 100}.{code % 100}"


def _number(stem: str, sonames: list[str], function: str, by_pointer: bool = False) -> int:
    for name in libraries.mapped(stem) or [f"{stem}.so.{suffix}" for suffix in sonames]:
        with suppress(OSError, AttributeError):
            ask, code = getattr(libraries.load(name), function), ctypes.c_int()
            if not by_pointer:
                return int(ask())
            ask(ctypes.byref(code))
            return code.value
    return 0
