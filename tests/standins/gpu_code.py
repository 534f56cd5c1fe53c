"""NVIDIA's real assembler and an old cuBLAS, and a stand-in for nvcc's fat binaries."""

import struct
import sys
import tempfile
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from tests.standins import store

PTXAS = "nvidia-cuda-nvcc-cu12==12.4.131"
KERNEL = ".version 6.3\n.target sm_75\n.address_size 64\n.visible .entry kernel() { ret; }\n"
FLAGS = {"": 0x11, "a": 0x100011, "f": 0x200011}  # as nvcc 13.0 writes them


def _from_wheel(name, requirement, members):
    """Files of a wheel for the engine's architecture, by their base names."""

    def build(member):
        if not unpacked.exists():
            store.run_on_host(
                *(find_uv_bin(), "pip", "install", "--no-config", "--no-deps", requirement),
                f"--python={sys.executable}",
                f"--python-platform={store.machine()}-manylinux_2_28",
                *(f"--target={unpacked}", f"--cache-dir={scratch}/cache"),
            )
        return (unpacked / member).read_bytes()

    key = store.recipe_hash(requirement)
    with tempfile.TemporaryDirectory(dir=store.folder()) as scratch:
        unpacked = Path(scratch, "site")
        paths = [store.kept_file(name, key, each, partial(build, each)) for each in members]
    return {path.name: path for path in paths}


def ptxas():
    path = _from_wheel("ptxas", PTXAS, ["nvidia/cuda_nvcc/bin/ptxas"])["ptxas"]
    path.chmod(0o755)
    return path


def old_cublas():
    members = [f"nvidia/cublas/lib/{stem}.so.12" for stem in ("libcublas", "libcublasLt")]
    return _from_wheel("old-cublas", "nvidia-cublas-cu12==12.1.3.1", members)


def cubin(target):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "k.ptx").write_text(KERNEL)
        store.run_on_host(ptxas(), f"--gpu-name={target}", f"{scratch}/k.ptx", "-o", f"{scratch}/k")
        return Path(scratch, "k").read_bytes()


def entry(arch, suffix="", kind=2, version=(1, 7), payload=b"\0" * 8):
    """Kind 1 is PTX, and 2 machine code."""
    payload += b"\0" * (-len(payload) % 8)
    sizes = struct.pack("<HHIQ8x", kind, 0x101, 64, len(payload))
    return sizes + struct.pack("<HHI8xQ16x", *reversed(version), arch, FLAGS[suffix]) + payload


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)
