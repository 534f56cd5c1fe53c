"""Fresh, empty container engines of a test's own. Starting one needs root."""

import os
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import docker
import docker.errors

from imgforge.engine.client import Engine

PATIENCE = 120
_HANDS_OFF_THE_NETWORK = (
    "--bridge=none --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false"
)


@dataclass(frozen=True)
class Running:
    host: str  # its DOCKER_HOST; the socket answers from any network namespace
    enter: tuple  # put before a command, to run that in the engine's network namespace
    settings: dict = field(default_factory=dict)

    @property
    def env(self):
        """What to add to imgforge's environment."""
        return {"DOCKER_HOST": self.host, **self.settings}

    def connect(self):
        return Engine(docker.APIClient(self.host, timeout=1800), self.host)


@contextmanager
def dockerd(*, network=True):
    """The machine's own dockerd. Without `network`, in a namespace that has only loopback."""
    with _folder() as folder, _serving(folder, _dockerd(folder), network) as pid:
        yield Running(_host(folder), _enter(pid))


def _dockerd(folder):
    (folder / "daemon.json").write_text("{}")
    return [
        "dockerd",
        f"--host={_host(folder)}",
        "--group=root",
        f"--config-file={folder}/daemon.json",
        f"--data-root={folder}/data",
        f"--exec-root={folder}/run",
        f"--pidfile={folder}/pid",
        f"--containerd-namespace={folder.name}",
        f"--containerd-plugins-namespace={folder.name}-plugins",
        *_HANDS_OFF_THE_NETWORK.split(),
    ]


def _host(folder):
    return f"unix://{folder}/socket"


def _enter(pid):
    return ("nsenter", f"--target={pid}", "--net", "--")


@contextmanager
def _folder():
    """Not under pytest's own: a socket's path may have only about a hundred characters."""
    assert os.geteuid() == 0, "an engine of the test's own needs root"
    folder = Path(f"/var/tmp/imgforge-{secrets.token_hex(4)}")
    folder.mkdir(mode=0o711)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def _serving(folder, command, network, prepare=":"):
    """Its mounts are in a namespace of its own, so none outlives it."""
    namespaces = ["--mount"] if network else ["--mount", "--net"]
    script = f'{":" if network else "ip link set lo up"}; {prepare}; exec "$@"'
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-ec", script, "sh", *command],
            env={**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not _answers(_host(folder)):
            waiting = process.poll() is None and time.monotonic() < deadline
            assert waiting, f"the engine did not start:\n{(folder / 'log').read_text()[-3000:]}"
            time.sleep(0.2)
        yield process.pid
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _answers(host):
    try:
        docker.APIClient(host, timeout=20).close()
    except docker.errors.DockerException:
        return False
    return True
