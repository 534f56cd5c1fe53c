"""An image of the Distribution registry, made from the host's copy so that nothing is pulled."""

import io
import re
import shutil
import socket
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path

import httpx

HERE = Path(__file__).parent
USER, PASSWORD = "builder", "test-password"  # the account in ./htpasswd


def import_image(engine, name):
    program = shutil.which("docker-registry")
    assert program, "docker-registry is not on PATH; `make test` provides it"
    linked = subprocess.run(["ldd", program], capture_output=True, text=True, timeout=30).stdout
    files = {library: library for library in re.findall(r"(/\S+) \(0x", linked)}
    files |= {
        "registry": program,
        "config.yaml": HERE / "registry.yaml",
        "htpasswd": HERE / "htpasswd",
    }
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for inside, outside in files.items():
            archive.add(outside, inside)
    engine.api.import_image_from_data(
        data.getvalue(),
        repository=name.repository,
        tag=name.tag,
        changes=['CMD ["/registry", "serve", "/config.yaml"]'],
    )


def free_addresses(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in held]


def answers(address):
    try:
        status = httpx.get(f"http://{address}/v2/", timeout=2, trust_env=False).status_code
    except httpx.TransportError:
        return False
    return status in (200, 401)
