"""What nvidia-smi and the kernel say of a node's GPUs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from imgforge.node.asking import Answer, ask, root
from imgforge.node.cards import sysfs, text_of

PEERMEM = (
    "/sys/module/nvidia_peermem",
    "/sys/kernel/mm/memory_peers/nv_mem",
    "/sys/kernel/mm/memory_peers/nv_mem_nc",
)
_NVIDIA, _OTHER_BRIDGE = "0x10de", "0x0680"


@dataclass(frozen=True)
class Gpus:
    listing: Answer
    names: list[str]
    driver: str
    open_module: bool
    peermem: list[str]  # the folders in which a peer-memory module shows
    p2p: Answer
    pairs: dict[tuple[str, str], str]
    details: Answer
    fabric: list[dict[str, str]]  # each GPU's State, Status and Summary
    switches: int
    manager_runs: bool | None  # None where other users' processes are hidden


def read(peermem: str | None) -> Gpus:
    listing = ask("nvidia-smi", "--query-gpu=index,driver_version,name", "--format=csv,noheader")
    rows = re.findall(r"(?m)^\d+, ([\d.]+), (.+)$", listing.text)
    # After one hang, each further call would only add a process that cannot be ended.
    p2p = listing if listing.problem else ask("nvidia-smi", "topo", "-p2p", "n")
    details = p2p if listing.problem or p2p.hung else ask("nvidia-smi", "-q")
    folders = dict.fromkeys(filter(None, (peermem, *PEERMEM)))
    switches = sum(
        text_of(device / "vendor") == _NVIDIA and text_of(device / "class")[:6] == _OTHER_BRIDGE
        for device in sysfs().glob("bus/pci/devices/*")
    )
    return Gpus(
        listing=listing,
        names=[name.strip() for _, name in rows],
        driver=rows[0][0] if rows else text_of(sysfs() / "module/nvidia/version"),
        open_module="Open Kernel Module" in text_of(root() / "proc/driver/nvidia/version"),
        peermem=[f for f in folders if text_of(sysfs() / f[len("/sys/") :] / "version")],
        p2p=p2p,
        pairs=_pairs(p2p.text),
        details=details,
        fabric=_fabric(details.text),
        switches=switches,
        manager_runs=_manager_runs() if switches else None,
    )


def _pairs(text: str) -> dict[tuple[str, str], str]:
    lines = (line.split() for line in re.sub(r"\x1b\[[\d;]*m", "", text).splitlines())
    header, *rows = [words for words in lines if words and re.match(r"GPU\d", words[0])] or [[]]
    return {
        (row[0], other): status
        for row in rows
        for other, status in zip(header, row[1:])
        if other != row[0]
    }


def _fabric(text: str) -> list[dict[str, str]]:
    blocks = re.findall(r"(?m)^( +)Fabric *\n((?:\1 +.*\n?)+)", text)
    return [dict(re.findall(r"(?m)^ +(State|Status|Summary) +: (.*\S)", b)) for _, b in blocks]


def _manager_runs() -> bool | None:
    """The kernel cuts a process's name to 15 characters."""
    names = {each.name: text_of(each / "comm") for each in root().glob("proc/[0-9]*")}
    return "nv-fabricmanage" in names.values() or (False if names.get("1") else None)
