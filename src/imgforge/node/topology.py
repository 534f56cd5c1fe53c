"""Gets the switches above each host: from a file, Slurm's own, or a site's command."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Sequence

from imgforge.node import topology_conf, topology_table
from imgforge.node.hostlist import MOST_BYTES, Host, InputError, decode, read
from imgforge.node.switches import Topology

_BY_HAND = "run it by hand, with the hosts on its standard input"


def parse_topology(text: str, source: str, folder: Path = Path()) -> Topology:
    """`folder` is where a relative Include is looked for."""
    if topology_conf.recognises(text, source):
        return topology_conf.parse(text, source, folder)
    return topology_table.parse(text, source)


def slurms_file() -> Path:
    folder = Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf").parent
    if os.path.exists(folder / "topology.yaml"):
        raise InputError(
            str(folder / "topology.yaml"),
            "Slurm follows this file, and ignores topology.conf",
            "give --command 'scontrol show topology'",
        )
    return folder / "topology.conf"


def from_file(path: Path) -> Topology:
    text = read(path, "give --topology FILE or --command COMMAND")
    return parse_topology(text, str(path), path.parent)


def from_command(command: str, hosts: Sequence[Host], timeout: float) -> Topology:
    with tempfile.TemporaryFile() as names:
        names.write("".join(f"{host.name}\n" for host in hosts).encode())
        names.seek(0)
        try:
            words = shlex.split(command) or [""]
            process = subprocess.Popen(
                words, stdin=names, stdout=subprocess.PIPE, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise InputError(command, f"it did not start: {error}", _BY_HAND) from None
    deadline = time.monotonic() + timeout
    with process:
        try:
            assert process.stdout
            answer = _answer(command, process.stdout, deadline)
            status = process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise InputError(command, f"no answer in {timeout:g} s", "raise --timeout") from None
        finally:
            if process.returncode is None:  # with all that it started
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
    if status:
        raise InputError(command, f"it exited with status {status}", _BY_HAND)
    return parse_topology(decode(answer), command)


def _answer(command: str, pipe: IO[bytes], deadline: float) -> bytes:
    data = bytearray()
    while len(data) <= MOST_BYTES:
        left = deadline - time.monotonic()
        if left <= 0 or not select.select([pipe], [], [], left)[0]:
            raise subprocess.TimeoutExpired(command, 0)
        chunk = os.read(pipe.fileno(), 1 << 16)
        if not chunk:
            return bytes(data)
        data += chunk
    raise InputError(command, f"it printed over {MOST_BYTES >> 20} MiB", _BY_HAND)
