"""Names a process so that a later run can tell whether it has ended."""

import os
from functools import cache
from pathlib import Path

from imgforge.model.hashing import hash_value

PATTERN = r"[0-9a-f]{12}-\d+-\d+"


def owner(pid: int | None = None) -> str:
    """Where its number is valid, the number, and its start time, because numbers are reused."""
    pid = pid or os.getpid()
    try:
        return f"{_scope()}-{pid}-{_status(pid)[1]}"
    except OSError:
        return f"{'0' * 12}-{pid}-0"  # nobody's scope, so never taken for dead


def has_ended(name: str) -> bool | None:
    """None where that cannot be seen: it is another machine's, boot's, container's or user's."""
    try:
        scope, pid, started = name.split("-")
        if scope != _scope():
            return None
        try:
            state, since = _status(int(pid))
        except (FileNotFoundError, ProcessLookupError):
            return True
    except (OSError, ValueError):
        return None
    return state in "ZX" or since != started


def _status(pid: int) -> tuple[str, str]:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    return fields[0], fields[19]


@cache
def _scope() -> str:
    """With the user, because /proc may hide other users' processes."""
    if os.readlink("/proc/self") != str(os.getpid()):
        raise OSError("/proc belongs to another namespace")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    links = (Path("/proc/self/ns", kind) for kind in ("pid", "time"))
    return hash_value([boot, os.geteuid(), *(os.readlink(n) for n in links if n.exists())])[:12]
