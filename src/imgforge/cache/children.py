"""Ends a program together with all that it started, even if imgforge itself is killed."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from imgforge.cache.owner import has_ended, owner

GRACE = 15
# A shell costs next to nothing while it waits. Its input ends only when imgforge does.
_WATCH = ("/bin/sh", "-c", 'read -r _ || exec "$@"', "imgforge-watch")
_watched: set[int] = set()


@contextmanager
def watched(child: "subprocess.Popen[str] | subprocess.Popen[bytes]") -> Iterator[None]:
    """Ends the child if the block is left by an exception, or never is."""
    name = owner(child.pid)
    try:
        _watched.add(child.pid)
        with subprocess.Popen(
            [*_WATCH, sys.executable, "-m", __name__, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        ) as watcher:
            try:
                yield
            finally:
                watcher.kill()
    except BaseException:
        if child.poll() is None:
            end(child.pid)
        raise
    finally:
        _watched.discard(child.pid)


def own_programs() -> list[int]:
    """The watched children and theirs. A program that imports imgforge has others of its own."""
    return [pid for child in _watched.copy() for pid in (child, *descendants(child))]


def end(pid: int) -> None:
    """Docker ends a step when its client goes. Podman's steps are its own children, and outlive it.

    So those are ended first, which Podman takes for a failed step and cleans up after.
    """
    if steps := [each for each in descendants(pid) if is_contained(each)]:
        name, deadline = owner(pid), time.monotonic() + GRACE
        kill(steps)
        while has_ended(name) is False and time.monotonic() < deadline:
            time.sleep(0.05)
        if has_ended(name):
            return
    kill([pid, *descendants(pid)])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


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


if __name__ == "__main__" and has_ended(sys.argv[1]) is False:
    end(int(sys.argv[1].split("-")[1]))
