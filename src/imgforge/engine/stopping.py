"""Ends a build's client together with the step that it is running."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

GRACE = 15


def stop_build(client: "subprocess.Popen[str]") -> None:
    """Docker ends a step when its client goes. Podman's steps are its own children, and outlive it.

    So those are ended first, which Podman takes for a failed step and cleans up after.
    """
    if client.poll() is not None:
        return
    if steps := [pid for pid in descendants(client.pid) if is_contained(pid)]:
        kill(steps)
        with suppress(subprocess.TimeoutExpired):
            client.wait(GRACE)
            return
    kill(list(descendants(client.pid)))
    with suppress(ProcessLookupError):
        os.killpg(client.pid, signal.SIGKILL)


def descendants(root: int) -> Iterator[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # it has just ended
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    waiting = [root]
    while waiting:
        found = children.pop(waiting.pop(), [])
        waiting += found
        yield from found


def is_contained(pid: int) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")
    except OSError:
        return False


def kill(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
