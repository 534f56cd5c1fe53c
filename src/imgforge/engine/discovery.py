"""Where the engine listens."""

import os
import socket
from pathlib import Path

import docker

DOCKER_SOCKET = Path("/var/run/docker.sock")
ROOT_PODMAN_SOCKET = Path("/run/podman/podman.sock")


def find_host() -> str | None:
    """None stands for Docker's usual socket."""
    named = os.environ.get("DOCKER_HOST") or os.environ.get("CONTAINER_HOST") or _context_host()
    if named or _listens(DOCKER_SOCKET):
        return named
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    sockets = (Path(runtime, "podman/podman.sock"), ROOT_PODMAN_SOCKET)
    return next((f"unix://{path}" for path in sockets if _listens(path)), None)


def _context_host() -> str | None:
    context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
    return str(context.Host) if context and context.Name != "default" else None


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(5)
        try:
            probe.connect(str(path))
        except OSError:
            return False
    return True
