"""Ends a child that would not notice our death, even a death by SIGKILL."""

import contextlib
import subprocess


class Leash:
    """A shell waits on a pipe from us. If that closes with no word, it sends SIGTERM to `pid`."""

    def __init__(self, pid: int) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || kill "$0"', str(pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def release(self) -> None:
        if self._shell.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._shell.communicate(b"\n", timeout=10)
