"""A stand-in for an image with torch, small enough to push: its python3 prints a sound run."""

import io
import re
import shlex
import shutil
import subprocess
import tarfile

from imgforge.cluster.nccl.starter import MACHINE
from tests.standins.nccl_output import log, table


def make(engine, name):
    """It has the nsenter that `node_docker` needs. Each container claims a machine of its own."""
    printed = log("gpu1") + table("newest") + table("newest", "alltoall")
    script = (
        "#!/bin/sh\nread -r machine </proc/sys/kernel/random/uuid\n"
        f'echo "{MACHINE}$machine"; printf %s {shlex.quote(printed)}\n'
    ).encode()
    files = {f"/bin/{program}": shutil.which(program) for program in ("sh", "nsenter")}
    linked = subprocess.check_output(["ldd", *files.values()], text=True, timeout=30)
    files |= {library: library for library in re.findall(r"(/\S+) \(0x", linked)}
    data, python = io.BytesIO(), tarfile.TarInfo("bin/python3")
    python.size, python.mode = len(script), 0o755
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for inside, outside in files.items():
            archive.add(outside, inside)
        archive.addfile(python, io.BytesIO(script))
    engine.api.import_image_from_data(data.getvalue(), repository=name.repository, tag=name.tag)
