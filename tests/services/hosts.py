"""Real sshd servers, each in network, mount and UTS namespaces of its own.

They hang on one bridge, which is in a further namespace, so this machine's network is untouched.
They share its files and its process table.
"""

import os
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

_NAMESPACES = ("--net", "--mount", "--uts")


@dataclass
class Host:
    name: str
    address: str
    pid: int  # of a process that holds its namespaces
    sshd: subprocess.Popen | None = None

    def command(self, *argv):
        return ["nsenter", f"--target={self.pid}", *_NAMESPACES, *map(str, argv)]

    def sh(self, script):
        return _run(self.command("sh", "-ec", script))

    def processes(self):
        """The command lines of what runs there, apart from the servers."""
        found = [Path(f"/proc/{pid}/cmdline") for pid in _members(self.pid) if pid != self.pid]
        lines = [_read(file).replace("\0", " ").strip() for file in found]
        return [line for line in lines if line and not line.startswith("sshd")]

    @contextmanager
    def frozen(self):
        """Stops the server and its sessions. The kernel still accepts connections."""
        names = {pid: _read(Path(f"/proc/{pid}/comm")) for pid in _members(self.pid)}
        servers = [pid for pid, name in names.items() if name.startswith("sshd")]
        _signal(servers, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(servers, signal.SIGCONT)


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.ssh_config, self.list = folder / "ssh_config", folder / "hosts.txt"
        self.all, self._holders = [], []
        folder.mkdir(parents=True, exist_ok=True)
        for key in ("host_key", "user_key"):
            _run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key])
        (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
        self.switch = self._namespaces("switch", "10.77.255.254")
        self.switch.sh(
            "ip link set lo up; ip link add br0 type bridge;"
            "ip addr add 10.77.255.254/16 dev br0; ip link set br0 up"
        )

    def __getitem__(self, index):
        return self.all[index]

    @property
    def options(self):
        """For imgforge's command line."""
        return ["--hosts", str(self.list), "--ssh-config", str(self.ssh_config)]

    def add(self, env=None, prepare=""):
        """`prepare` runs in the host first, where it may mount things. Logins get `env`."""
        number = len(self.all) + 1
        host = self._namespaces(f"node{number:03}", f"10.77.{number // 250}.{number % 250 + 1}")
        self.switch.sh(
            f"ip link add v{number} type veth peer name eth0 netns {host.pid};"
            f"ip link set v{number} master br0 up"
        )
        host.sh(
            f"hostname {host.name}; ip link set lo up; ip addr add {host.address}/16 dev eth0;"
            "ip link set eth0 up; mount -t sysfs sysfs /sys; mkdir -p /run/sshd\n" + prepare
        )
        self.all.append(host)
        self._serve(host, env or {})
        self._write_lists()
        return host

    def close(self):
        for holder in reversed(self._holders):
            _signal(_members(holder.pid), signal.SIGKILL)
            holder.wait(10)
            holder.stdin.close()
            holder.stdout.close()
        for host in self.all:
            if host.sshd:
                host.sshd.wait(10)

    def _namespaces(self, name, address):
        holder = subprocess.Popen(
            ["unshare", *_NAMESPACES, "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not holder.stdout.readline():
            pytest.fail("this machine does not allow network namespaces")
        self._holders.append(holder)
        return Host(name, address, holder.pid)

    def _serve(self, host, env):
        log = self.folder / f"{host.name}.log"
        # Without a HOME of its own, each login would run this machine's start-up files.
        env = {"HOME": self.folder, **env}
        settings = {
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": self.folder / "user_key.pub",
            "StrictModes": "no",
            "PidFile": "none",
            "UsePAM": "yes" if _is_locked() else "no",
            "MaxStartups": 200,
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in env.items()),
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        command = host.command("/usr/sbin/sshd", "-D", "-f", os.devnull, "-E", log, *options)
        host.sshd = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while "listening" not in _read(log):
            assert host.sshd.poll() is None and time.monotonic() < deadline, _read(log)
            time.sleep(0.005)

    def _write_lists(self):
        self.list.write_text("".join(f"{host.name}\n" for host in self.all))
        relay = shlex.join(self.switch.command("socat", "-"))
        self.ssh_config.write_text(
            "".join(f"Host {host.name}\n  HostName {host.address}\n" for host in self.all)
            + f"Host *\n  ProxyCommand {relay} TCP:%h:22\n"
            + f"  IdentityFile {self.folder}/user_key\n  IdentitiesOnly yes\n"
            + f"  UserKnownHostsFile {self.folder}/known_hosts\n"
            + "  KexAlgorithms curve25519-sha256\n"
        )


@contextmanager
def hosts(folder, count=0):
    if os.geteuid():
        pytest.skip("network namespaces with a real sshd need root")
    made = Hosts(folder)
    try:
        for _ in range(count):
            made.add()
        yield made
    finally:
        made.close()


def _is_locked():
    """Without PAM, sshd refuses even a key for an account whose password is locked."""
    return "root:!" in _read(Path("/etc/shadow"))


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _read(file):
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None


def _members(holder):
    wanted = _namespace(holder)
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if wanted and _namespace(pid) == wanted]
