"""Judges a node's driver, GPUs and NVLink."""

from __future__ import annotations

import re
from collections import Counter

from imgforge.node.asking import PATIENCE_VARIABLE, Answer
from imgforge.node.demands import Demands
from imgforge.node.gpu_facts import PEERMEM, Gpus
from imgforge.node.host_facts import Host
from imgforge.node.verdict import Verdict, counted

_MANAGER = (
    "on the host, install the nvidia-fabricmanager of the driver's exact version, then run "
    "`systemctl enable nvidia-fabricmanager` and `systemctl restart nvidia-fabricmanager`"
)
_NO_FABRIC = (None, "N/A", "Not Supported")


def judge(wanted: Demands, gpus: Gpus, host: Host) -> dict[str, Verdict]:
    return {
        "node.driver": _driver(wanted, gpus, host),
        "node.gpus": _gpus(wanted, gpus, host),
        "node.peermem": _peermem(wanted, gpus, host),
        "node.nvlink": _nvlink(wanted, gpus, host),
        "node.fabric-manager": _manager(gpus, host),
    }


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]+", version)]


def _unanswered(summary: str, answer: Answer, host: Host) -> Verdict:
    fix = "look for Xid errors in `dmesg`, then reload the NVIDIA driver or reboot the node"
    if answer.hung:
        fix += f"; if it is only slow, start nvidia-persistenced or raise {PATIENCE_VARIABLE}"
    elif answer.missing and host.container:
        fix = "start the container with `--gpus all`, or request nvidia.com/gpu for the pod"
    elif answer.missing:
        fix = "install the NVIDIA driver, with its nvidia-smi"
    elif "version mismatch" in answer.problem:
        fix = "reboot the node: the driver was upgraded while the old module stayed loaded"
    return Verdict("fail", summary, [answer.problem or "nvidia-smi lists no GPU"], fix)


def _driver(wanted: Demands, gpus: Gpus, host: Host) -> Verdict:
    if not gpus.driver:
        if wanted.wants_gpus:
            return _unanswered("no NVIDIA driver is loaded", gpus.listing, host)
        return Verdict("skip", "the profile asks for no GPU")
    if not wanted.driver:
        return Verdict("pass", f"the driver is {gpus.driver}; the profile sets no floor")
    if _numbers(gpus.driver) < _numbers(wanted.driver):
        return Verdict(
            "fail",
            "the driver is older than the one that images were checked against",
            [f"it is {gpus.driver}, and the profile's floor is {wanted.driver}"],
            f"install driver {wanted.driver} or later on the host",
        )
    return Verdict("pass", f"the driver is {gpus.driver}; the floor is {wanted.driver}")


def _is_model(model: str, name: str) -> bool:
    """By whole words: an H200 is no `h20`, and an RTX 4090 is an `rtx4090`."""
    wanted, words = (re.findall(r"[a-z0-9]+", text.lower()) for text in (model, name))
    runs = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
    return "".join(wanted) in runs or runs.issuperset(wanted)


def _gpus(wanted: Demands, gpus: Gpus, host: Host) -> Verdict:
    if not (wanted.wants_gpus or gpus.names or gpus.listing.hung):
        return Verdict("skip", "the profile asks for no GPU")
    if gpus.listing.problem or not gpus.names:
        return _unanswered("the GPUs do not answer", gpus.listing, host)
    seen = ", ".join(f"{count} x {name}" for name, count in Counter(gpus.names).items())
    if wanted.gpu and not all(_is_model(wanted.gpu, name) for name in gpus.names):
        fix = "take the node out of this cluster, or correct the profile's `gpu`"
        return Verdict("fail", f"not every GPU is the profile's {wanted.gpu}", [seen], fix)
    if wanted.gpus in (None, len(gpus.names)):
        return Verdict("pass", seen)
    summary = f"found {counted(len(gpus.names), 'GPU')}, and the profile has {wanted.gpus}"
    if host.granted_gpus == len(gpus.names) < (wanted.gpus or 0):
        fix = "if the job should have the whole node, ask for all of its GPUs"
        return Verdict("warn", summary, [f"{seen}, which is what the job was given"], fix)
    fix = "compare `lspci -d 10de:` and look for Xid errors in `dmesg`, or correct `nodes.gpus`"
    return Verdict("fail", summary, [seen], fix)


def _peermem(wanted: Demands, gpus: Gpus, host: Host) -> Verdict:
    if not wanted.peermem:
        if not (wanted.wants_gpus and wanted.wants_rdma):
            return Verdict("skip", "the profile does not have both GPUs and RDMA")
        switched_off = wanted.env.get("NCCL_NET_GDR_LEVEL") in ("0", "LOC")
        if switched_off or wanted.nic == "rxe" or any("GeForce" in n for n in gpus.names):
            return Verdict("skip", "GPUDirect RDMA is off, or this hardware has none")
    folders = [wanted.peermem] if wanted.peermem else PEERMEM
    found = [folder for folder in folders if folder in gpus.peermem]
    if found:
        return Verdict("pass", f"the peer-memory module shows in {found[0]}")
    evidence = [f"nothing is at {', '.join(folders)}"]
    fix = "on the host, run `modprobe nvidia_peermem`, and list it in /etc/modules-load.d"
    if gpus.peermem:
        evidence.append(f"a module shows in {gpus.peermem[0]}")
        fix = f"load the module that the other nodes have, or set `peermem: {gpus.peermem[0]}`"
    elif not wanted.peermem and gpus.open_module and _numbers(host.kernel) >= [5, 12]:
        summary = "without nvidia_peermem, GPUDirect RDMA works only through DMA-BUF"
        return Verdict("warn", summary, evidence, fix)
    return Verdict("fail", "NCCL would copy all RDMA traffic through host memory", evidence, fix)


def _nvlink(wanted: Demands, gpus: Gpus, host: Host) -> Verdict:
    if not wanted.nvlink:
        return Verdict("skip", "the profile asks for no NVLink")
    if len(gpus.names) == 1 and not gpus.p2p.hung:
        return Verdict("skip", "there is one GPU, and so no pair")
    if gpus.p2p.problem or not gpus.names:
        return _unanswered("NVLink cannot be checked", gpus.p2p, host)
    count = len(gpus.names)
    if len(gpus.pairs) < count * (count - 1):
        evidence = gpus.p2p.text.splitlines()[:3]
        fix = "run `nvidia-smi topo -p2p n` on the node, and look for Xid errors in `dmesg`"
        return Verdict("fail", "nvidia-smi does not list every pair of GPUs", evidence, fix)
    broken: dict[str, list[str]] = {}
    for (one, other), status in gpus.pairs.items():
        if status != "OK" and one not in broken.get(f"{other}: {status}", ()):
            broken.setdefault(f"{one}: {status}", []).append(other)
    if broken:
        evidence = [f"{start} to {', '.join(others)}" for start, others in broken.items()]
        fix = f"{_MANAGER}; `nvidia-smi nvlink --status` shows a link that stays down"
        return Verdict("fail", "some GPUs would talk over PCIe, or not at all", evidence, fix)
    return Verdict("pass", f"NVLink is OK between all {count} GPUs")


def _manager(gpus: Gpus, host: Host) -> Verdict:
    if gpus.details.hung and not gpus.p2p.hung:
        return _unanswered("the fabric's state cannot be read", gpus.details, host)
    states = {n: each for n, each in enumerate(gpus.fabric) if each.get("State") not in _NO_FABRIC}
    unsound = [
        f"GPU{number}: {', '.join(f'{key} {value}' for key, value in each.items())}"
        for number, each in states.items()
        if (each["State"], each.get("Status")) != ("Completed", "Success")
        or each.get("Summary") == "Unhealthy"
    ]
    if unsound:
        return Verdict("fail", "some GPUs have not joined a sound NVLink fabric", unsound, _MANAGER)
    if gpus.manager_runs is False and not host.container:
        evidence = [f"NVSwitches on the PCI bus: {gpus.switches}; no nv-fabricmanager process"]
        return Verdict("fail", "CUDA cannot start without the fabric manager", evidence, _MANAGER)
    if states:
        return Verdict("pass", "every GPU has joined the NVLink fabric")
    if gpus.manager_runs:
        return Verdict("pass", "the fabric manager runs")
    if gpus.switches:
        return Verdict("skip", "the GPUs report no fabric, and the host's processes are hidden")
    return Verdict("skip", "there is no NVSwitch to manage")
