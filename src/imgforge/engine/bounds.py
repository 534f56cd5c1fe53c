"""How much memory and how many processes a container gets, and whether it met either limit."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imgforge.engine.client import Engine
from imgforge.model.errors import InputError
from imgforge.model.inventory import LIMIT_REACHED

MEMORY, PROCESSES = "IMGFORGE_MAX_MEMORY", "IMGFORGE_MAX_PROCESSES"
_UNITS = {"m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LEAST_MEMORY = 16 << 20
# No engine tells that a fork was refused, so this goes by what shells, Python and OpenMP say.
_NO_FORK = re.compile(
    r"can(not|'t) (fork|start new thread)|thread creation failed"
    r"|(fork|pthread_create|BlockingIOError).{0,60}Resource temporarily unavailable",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Bounds:
    """Zero is no limit."""

    memory: int = 0
    processes: int = 0  # threads count too

    @classmethod
    def of(cls, engine: Engine) -> "Bounds":
        """By default they grow with the engine's machine, where each GPU's rank starts threads."""
        memory, cores = engine.capacity
        return cls(_memory(memory * 3 // 4), _processes(4096 + 128 * cores))

    def host_config(self) -> dict[str, Any]:
        limits = {
            "mem_limit": self.memory,
            "memswap_limit": self.memory,  # memory and swap together
            "pids_limit": self.processes,
        }
        return {name: value for name, value in limits.items() if value}

    def dropped(self, host_config: Mapping[str, Any]) -> set[str]:
        """The limits that a container with these settings, as the engine gives them, lacks."""
        limits = {"memory": (self.memory, "Memory"), "processes": (self.processes, "PidsLimit")}
        return {name for name, (asked, key) in limits.items() if asked and not host_config.get(key)}

    def reached(self, out_of_memory: bool, failure: str) -> str:
        """A last line for the container's output, or nothing. `failure`: what a failed one said."""
        if self.memory and out_of_memory:
            return f"\n{LIMIT_REACHED}{self.memory >> 20} MiB of memory ({MEMORY})"
        if self.processes and _NO_FORK.search(failure):
            return f"\n{LIMIT_REACHED}{self.processes} processes and threads ({PROCESSES})"
        return ""


def _memory(default: int) -> int:
    text = os.environ.get(MEMORY, "").strip()
    if text in ("", "0"):
        return 0 if text else default
    found = re.fullmatch(r"([0-9]{1,6}) ?([mgt])(i?b?)", text.lower())
    if not found or (size := int(found[1]) * _UNITS[found[2]]) < _LEAST_MEMORY:
        fix = "write 16M or more, such as 48G, or 0 for no limit"
        raise InputError(f"{MEMORY} is {text!r}, which is not a usable size", fix=fix)
    return size


def _processes(default: int) -> int:
    text = os.environ.get(PROCESSES, "").strip() or str(default)
    if not re.fullmatch(r"[0-9]{1,6}", text):
        fix = "write a whole number below a million, such as 8192, or 0 for no limit"
        raise InputError(f"{PROCESSES} is {text!r}, which is not a usable count", fix=fix)
    return int(text)
