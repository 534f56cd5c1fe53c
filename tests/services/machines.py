"""Virtual machines with Soft-RoCE: Debian's kernel under qemu, with an image's files as the root.

Each has eth0, on which the machines reach each other, and one cable to its peer for each RDMA
device. The cables are socket pairs, and logins come through a port on loopback.
This machine's files are under /host there, read-only.
"""

import os
import platform
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.services.distribution import free_addresses

NAMES, DEVICES = ("left", "right"), ("rxe0", "rxe1")
PACKAGES = ["python3", "openssh-server", "iproute2", "kmod", "mount", "docker.io"]  # for the image
_MODULES = (
    *("virtio_pci", "virtio_net", "virtio_rng", "9p", "9pnet_virtio", "overlay"),
    *("crc32_generic", "ib_uverbs", "rdma_rxe"),
)
_ARCHITECTURES = {  # Debian's name, the board, its console
    "x86_64": ("amd64", "q35", "ttyS0"),
    "aarch64": ("arm64", "virt,gic-version=max", "ttyAMA0"),
}
# On a busy host the timer is late, which the kernel's check would take for a broken one.
_KERNEL_FLAGS = "quiet panic=-1 net.ifnames=0 no_timer_check mitigations=off"
_BEGUN, _READY = "machine has begun", "Server listening"

# eth3 carries only the test's own logins.
_INIT = f"""#!/bin/sh -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
exec >/dev/console 2>&1
echo {_BEGUN}
mkdir -p /dev/shm /run/sshd /host
mount -t tmpfs shm /dev/shm; mount -t cgroup2 cgroup /sys/fs/cgroup
modprobe -a {" ".join(_MODULES)}
hostname machine$number
ip link set lo up
for n in 0 1 2; do ip addr add 10.78.$n.$number/24 dev eth$n; ip link set eth$n up; done
ip addr add 10.0.2.15/24 dev eth3; ip link set eth3 up
rdma link add rxe0 type rxe netdev eth1; rdma link add rxe1 type rxe netdev eth2
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
for each in proc sys dev; do mount --rbind /$each /host/$each; done
ulimit -l unlimited
/usr/sbin/sshd -D -e -f /dev/null -oUsePAM=yes -oHostKey=/etc/ssh/key \\
  -oAuthorizedKeysFile=/etc/ssh/key.pub -oStrictModes=no &
exec sleep infinity
"""
_DOCKER = """
mkdir -p /var/lib/docker; mount -t tmpfs -o size=1g docker /var/lib/docker
DOCKER_RAMDISK=1 setsid dockerd --bridge=none --iptables=false >/var/log/dockerd 2>&1 &
until docker version >/dev/null 2>&1; do
  kill -0 $! || { cat /var/log/dockerd >&2; exit 1; }
  sleep 1
done
"""


@dataclass
class Machines:
    folder: Path

    @property
    def options(self):
        """For imgforge's command line. The names are aliases that no machine can resolve."""
        return ["--nodes", ",".join(NAMES), "--ssh-config", str(self.folder / "ssh_config")]

    def ssh(self, name, script):
        command = ["ssh", "-F", self.folder / "ssh_config", "-oBatchMode=yes", name, script]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
        )

    def sh(self, name, script):
        done = self.ssh(name, f"set -e; {script}")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def load(self, engine, image):
        """Starts Docker in each machine, and gives it this image."""
        saved = self.folder / "image.tar"
        with saved.open("wb") as file:
            file.writelines(engine.api.get_image(image))
        script = f"{_DOCKER}docker load --input /host{saved}"
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: self.sh(name, script), NAMES))

    def imgforge(self, name, *arguments):
        """Runs this checkout's command there, against that machine's /sys, /proc and /dev."""
        # With no PATH to them, our own docker and nvidia-smi do not pass for the machine's.
        command = ["chroot", "/host", "env", "PATH=/nowhere", sys.executable, "-m", "imgforge"]
        command += map(str, arguments)
        return self.ssh(name, shlex.join(command))


@contextmanager
def machines(engine, image):
    if os.geteuid():
        pytest.skip("a root file system with the image's owners needs root")
    with ExitStack() as stack:
        # Not pytest's folder, whose path can be too long for a socket's.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="imgforge-vm-")))
        _pack(engine, image, folder)
        for accelerator in ("kvm", "tcg"):
            with ExitStack() as running:
                if _boot(folder, accelerator, running):
                    yield Machines(folder)
                    return
        pytest.fail("\n".join(_log(folder, name)[-6000:] for name in NAMES))


def _pack(engine, image, folder):
    """Leaves vmlinuz, initrd and a key in the folder."""
    root = folder / "root"
    root.mkdir()
    container = engine.api.create_container(image, ["true"])["Id"]
    try:
        with subprocess.Popen(["tar", "-xC", root], stdin=subprocess.PIPE) as tar:
            tar.stdin.writelines(engine.api.export(container))
        assert tar.returncode == 0
    finally:
        engine.api.remove_container(container)
    _add_kernel(folder, root)
    _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    for name in ("key", "key.pub"):
        shutil.copy(folder / name, root / "etc/ssh")
    (root / ".dockerenv").unlink(missing_ok=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    _run("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd", cwd=root)
    shutil.rmtree(root)


def _add_kernel(folder, root):
    """The package is unpacked, never installed."""
    needs = _run("apt-cache", "depends", f"linux-image-{_ARCHITECTURES[platform.machine()][0]}")
    _run("apt-get", "download", re.search(r"linux-image-\d\S+", needs)[0], cwd=folder)
    tree = folder / "kernel"
    _run("dpkg-deb", "-x", *folder.glob("*.deb"), tree)
    [kernel] = tree.glob("boot/vmlinuz-*")
    version = kernel.name.removeprefix("vmlinuz-")
    shutil.copy(kernel, folder / "vmlinuz")
    base = tree / "usr" if (tree / "usr/lib/modules").exists() else tree
    _run("depmod", "-b", base, version)
    plan = _run("modprobe", "-d", base, "-S", version, "--show-depends", "-a", *_MODULES)
    files = [Path(file) for file in re.findall(r"^insmod (\S+)", plan, re.MULTILINE)]
    for file in (*files, *base.glob("lib/modules/*/modules.*")):
        target = root / "usr" / file.relative_to(base)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    shutil.rmtree(tree)


def _boot(folder, accelerator, running):
    """False where it does not come up. A nested KVM may open and then run nothing."""
    logins = dict(zip(NAMES, free_addresses(2), strict=True))
    _write_ssh_config(folder, logins)
    cables = [socket.socketpair() for _ in range(1 + len(DEVICES))]
    started = []
    for side, name in enumerate(NAMES):
        ends = [running.enter_context(cable[side]).fileno() for cable in cables]
        command = _qemu(folder, side + 1, accelerator, ends, logins[name])
        with (folder / f"{name}.log").open("w") as log:
            qemu = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=ends
            )
        started.append(qemu)
        running.callback(qemu.wait, 60)
        running.callback(qemu.kill)

    def reach(text, seconds):
        deadline = time.monotonic() + seconds
        while not all(text in _log(folder, name) for name in NAMES):
            if time.monotonic() > deadline or any(q.poll() is not None for q in started):
                return False
            time.sleep(0.1)
        return True

    return reach(_BEGUN, 15 if accelerator == "kvm" else 400) and reach(_READY, 300)


def _qemu(folder, number, accelerator, ends, login):
    _, board, console = _ARCHITECTURES[platform.machine()]
    command = [
        *(f"qemu-system-{platform.machine()}", "-nodefaults", "-display", "none", "-no-reboot"),
        *("-machine", board, "-accel", accelerator, "-cpu", "max", "-m", "2560", "-smp", "2"),
        *("-kernel", folder / "vmlinuz", "-initrd", folder / "initrd", "-serial", "stdio"),
        *("-append", f"{_KERNEL_FLAGS} console={console} number={number}"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-device", "virtio-rng-pci"),
    ]
    links = [*(f"socket,fd={end}" for end in ends), f"user,restrict=on,hostfwd=tcp:{login}-:22"]
    for n, link in enumerate(links):
        card = f"virtio-net-pci,netdev=n{n},mac=52:54:00:00:0{number}:0{n},romfile="
        command += ["-netdev", f"{link},id=n{n}", "-device", card]
    return command


def _write_ssh_config(folder, logins):
    (folder / "known_hosts").write_text(f"* {(folder / 'key.pub').read_text()}")
    (folder / "ssh_config").write_text(
        "".join(f"Host {name}\n  Port {at.rpartition(':')[2]}\n" for name, at in logins.items())
        + f"Host *\n  HostName 127.0.0.1\n  User root\n  IdentityFile {folder}/key\n"
        + f"  IdentitiesOnly yes\n  UserKnownHostsFile {folder}/known_hosts\n"
        + "  KexAlgorithms curve25519-sha256\n"
    )


def _log(folder, name):
    return (folder / f"{name}.log").read_text(errors="replace")


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout
