"""sshd and mpirun, where the image has them."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import child

_LIBRARIES = ("libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.so")
_ANYWHERE = (  # as root, and on one core
    "OMPI_ALLOW_RUN_AS_ROOT=1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_rmaps_base_oversubscribe=1",
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
)


def gather(request: dict[str, Any]) -> dict[str, Any]:
    sshd = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
    mpirun = shutil.which("mpirun")
    return {
        "sshd": child.call(examine_sshd, sshd) if sshd else None,
        "mpirun": mpirun,
        "ranks": _two_ranks(mpirun) if mpirun else None,
        "pmix": child.call(pmix_components) if mpirun and request.get("pmix") else None,
    }


def examine_sshd(sshd: str) -> dict[str, Any]:
    """Only sshd's test modes are used, so nothing listens."""
    with suppress(OSError):  # whatever starts sshd makes this, as its service file does
        os.makedirs("/run/sshd", 0o755, exist_ok=True)
    test = _run(sshd, "-t")
    has_keys = "no hostkeys available" not in test.stderr
    keygen = shutil.which("ssh-keygen")
    with tempfile.TemporaryDirectory(prefix="probe-") as folder:
        own_key: tuple[str, ...] = ()
        if keygen and not has_keys:
            _run(keygen, "-q", "-t", "ed25519", "-N", "", "-f", f"{folder}/key")
            own_key = ("-h", f"{folder}/key")
        full = _run(sshd, "-T", *own_key)
    options = dict(re.findall(r"(?m)^(\w+) (.*)$", full.stdout))
    return {
        "path": sshd,
        "refusal": full.stderr[-1000:] if full.returncode and (has_keys or keygen) else None,
        "has_keys": has_keys,
        "can_make_keys": bool(keygen) and os.access("/etc/ssh", os.W_OK),
        "root": os.getuid() == 0,
        "options": {n: options.get(n) for n in ("pubkeyauthentication", "permitrootlogin")},
    }


def _two_ranks(mpirun: str) -> child.Result:
    prefixes = (Path(mpirun).parent.parent, Path(mpirun).resolve().parent.parent)
    with tempfile.TemporaryDirectory(prefix="probe-") as folder:
        program = child.python(rank, folder, *(f"{prefix}/lib/" for prefix in prefixes))
        result = child.command(["env", *_ANYWHERE, mpirun, "-n", "2", *program], timeout=60)
        return {**result, "ranks": sorted(file.read_text() for file in Path(folder).iterdir())}


def rank(folder: str, *places: str) -> None:
    """Joins the world if mpirun's library can be found, and leaves word of how far it got."""
    reached = "started"
    for name in (place + name for place in (*places, "") for name in _LIBRARIES):
        try:
            mpi = ctypes.CDLL(name, mode=os.RTLD_GLOBAL)
        except OSError:
            continue
        if mpi.MPI_Init(None, None) or mpi.MPI_Finalize():
            raise SystemExit(f"MPI_Init of {name} failed")
        reached = "passed MPI_Init"
        break
    Path(folder, str(os.getpid())).write_text(reached)


def pmix_components() -> list[str] | None:
    """None unless this is an Open MPI before 5, in which PMIx is a component that can be absent."""
    listing = _run("ompi_info", "--parsable").stdout if shutil.which("ompi_info") else ""
    if not re.search(r"(?m)^ompi:version:full:[1-4]\.", listing):
        return None
    return sorted(set(re.findall(r"(?m)^mca:pmix:(\w+):", listing)))


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, errors="replace", timeout=20)
