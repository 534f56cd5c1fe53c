"""The bytes of a file that a user names. Here, because nodes read such files too."""

from __future__ import annotations

import errno
import os
import select
from pathlib import Path

WRITER_SECONDS = 3


def read_within(path: Path, most: int) -> bytes:
    """Takes a pipe too, as in `<(command)`. Each refusal is an OSError that gives the reason."""
    # A plain open would wait for ever on a named pipe that nobody writes to.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        readiness = select.poll()
        readiness.register(file, select.POLLIN)
        ready = readiness.poll(WRITER_SECONDS * 1000)
        os.set_blocking(file.fileno(), True)
        data = file.read(most + 1)
    if not data and not ready:
        raise OSError(errno.ENODATA, "it is a pipe that nothing writes to")
    if len(data) > most:
        raise OSError(errno.EFBIG, f"it is over {most >> 20} MiB")
    return data
