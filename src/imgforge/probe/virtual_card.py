"""A made-up RDMA card for the real libibverbs to find, in a container with no privileges."""

from __future__ import annotations

import ctypes
import platform
import socket
import struct
from pathlib import Path

NAME = "virtual_card"  # no real card can be taken for it
DEVICES = "/dev/infiniband"  # the host mounts a tmpfs here
# By provider: the PCI vendor and device of a card that it drives.
CARDS = {
    "mlx5": ("15B3", "1021"),
    "bnxt_re": ("14E4", "1750"),
    "efa": ("1D0F", "EFA1"),
    "erdma": ("1DED", "107F"),
    "irdma": ("8086", "1592"),
}
_NETLINK_RDMA = 20
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2


def plug_in(sysfs: str, provider: str = "mlx5", abi: str = "1") -> None:
    """Writes the tree that SYSFS_PATH will name, and the device node's placeholder."""
    vendor, device = CARDS[provider]
    modalias = f"pci:v0000{vendor}d0000{device}sv0000{vendor}sd00000023bc02sc00i00"
    tree = {
        "infiniband_verbs/abi_version": "6",
        "infiniband_verbs/uverbs0/ibdev": NAME,
        "infiniband_verbs/uverbs0/abi_version": abi,
        "infiniband_verbs/uverbs0/dev": "231:192",
        "infiniband_verbs/uverbs0/device/modalias": modalias,
        f"infiniband/{NAME}/node_type": "1: CA",
        f"infiniband/{NAME}/node_guid": "0200:0000:0000:0001",
        f"infiniband/{NAME}/device/modalias": modalias,
    }
    for name, text in tree.items():
        file = Path(sysfs, "class", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    node = Path(DEVICES, "uverbs0")
    if not node.exists():
        node.touch()


def hide_kernel_devices() -> bool:
    """libibverbs reads sysfs only if RDMA netlink does not answer. True if it now will not."""
    if netlink_answers(_NETLINK_RDMA):
        give_up_netlink()
    return not netlink_answers(_NETLINK_RDMA)


def netlink_answers(protocol: int) -> bool:
    try:
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol).close()
    except OSError:
        return False
    return True


def give_up_netlink() -> None:
    """From here on this process's netlink sockets fail, as on a kernel without the protocol."""
    if platform.machine() not in _SOCKET_CALL:
        return
    load, jump_if_equal, answer = 0x20, 0x15, 0x06
    steps = (
        (load, 0, 0, 0),  # the system call's number
        (jump_if_equal, 0, 3, _SOCKET_CALL[platform.machine()]),
        (load, 0, 0, 16),  # its first argument
        (jump_if_equal, 0, 1, socket.AF_NETLINK),
        (answer, 0, 0, 0x00050000 | 93),  # fail with EPROTONOSUPPORT
        (answer, 0, 0, 0x7FFF0000),  # allow
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
    prctl(_PR_SET_SECCOMP, word(_SECCOMP_MODE_FILTER), program, word(0), word(0))
