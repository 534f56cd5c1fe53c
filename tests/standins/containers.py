"""Thin layers and throw-away containers on top of a stand-in."""

import io
import os
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.standins.store import TIME_LIMIT, api

PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


def archive(files):
    """A tar of {name: text, bytes or Path}. Text that starts with `#!` is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            if isinstance(content, Path):
                tar.add(content, name, filter=_owned_by_root)
                continue
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.mode = 0o755 if data.startswith(b"#!") else 0o644
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _owned_by_root(member):
    if "__pycache__" in member.name:
        return None
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def proxies():
    return {name: os.environ[name] for name in PROXY_VARIABLES if name in os.environ}


@contextmanager
def derive(image, dockerfile_lines, files=None, network="none"):
    """Yields the name of `image` plus those Dockerfile lines; `files` is their build context."""
    name = f"localhost/imgforge-derived:{uuid.uuid4().hex[:12]}"
    dockerfile = "\n".join([f"FROM {image}", *dockerfile_lines, ""])
    events = api().build(
        fileobj=io.BytesIO(archive({**(files or {}), "Dockerfile": dockerfile})),
        custom_context=True,
        tag=name,
        network_mode=network,
        buildargs=proxies(),
        nocache=True,
        rm=True,
        forcerm=True,
        decode=True,
        timeout=TIME_LIMIT,
    )
    log = ""
    for event in events:
        log += event.get("stream", "")
        if "error" in event:
            raise RuntimeError(f"{event['error']}\n{log[-4000:]}")
    try:
        yield name
    finally:
        api().remove_image(name, force=True)


@contextmanager
def container(image, command, files=None, network="none", env=None):
    """Yields the ID of a container that has not started. `files` are placed under its root."""
    created = api().create_container(
        image,
        command,
        environment=env,
        host_config=api().create_host_config(network_mode=network),
    )["Id"]
    try:
        if files:
            api().put_archive(created, "/", archive(files))
        yield created
    finally:
        api().remove_container(created, force=True, v=True)


def finish(created):
    """Runs a container to its end. Returns the exit status and the output."""
    api().start(created)
    status = api().wait(created, timeout=TIME_LIMIT)["StatusCode"]
    return status, api().logs(created).decode(errors="replace")


def succeed(created):
    status, output = finish(created)
    if status:
        raise RuntimeError(f"making a stand-in failed with status {status}:\n{output[-6000:]}")


def shell(image, script, files=None, network="none"):
    """Runs a bash script through the image's entrypoint. Returns the exit status and the output."""
    with container(image, ["bash", "-ec", script], files, network, proxies()) as created:
        return finish(created)


def produce(image, command, result, files, network="none"):
    """Runs a command and returns the bytes of the file `result` that it wrote."""
    with container(image, command, files, network, proxies()) as created:
        succeed(created)
        chunks, _ = api().get_archive(created, result)
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
            return tar.extractfile(tar.next()).read()
