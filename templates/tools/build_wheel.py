"""build_wheel.py wheel|metadata BACKEND [FOLDER...]

Builds the source archive in /.inputs into /built, with the packages that are installed. A build in
isolation would not see torch, and mmcv and its like would then leave out their compiled parts.
"""

import functools
import glob
import importlib
import os
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

MEMORY_FOR_A_JOB = 4 << 30
GCC = re.compile(r"(\w+-linux-gnu-)?(gcc|g\+\+|cc|c\+\+)(-\d+)?")


def jobs():
    """nvcc takes gigabytes for one file, so memory runs out before the cores do."""
    memory = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    for limit in map(
        Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
    ):
        if limit.exists() and limit.read_text().strip().isdigit():
            memory = min(memory, int(limit.read_text()))
    return max(1, min(len(os.sched_getaffinity(0)), memory // MEMORY_FOR_A_JOB))


def prepare_environment():
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    os.environ.setdefault("SOURCE_DATE_EPOCH", "946684800")
    os.environ.setdefault("MAX_JOBS", str(jobs()))
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", os.environ["MAX_JOBS"])
    if shutil.which("nvcc") or os.path.exists("/usr/local/cuda/bin/nvcc"):
        os.environ.setdefault("FORCE_CUDA", "1")  # or, seeing no GPU, many drop their CUDA part
    for name in ("MAX_JOBS", "TORCH_CUDA_ARCH_LIST", "FORCE_CUDA"):
        print(f"{name}={os.environ.get(name, '')}", flush=True)


def wrap_compilers(folder):
    """By PATH, which reaches setuptools, ninja, CMake and nvcc alike."""
    programs = Path(folder, "bin")
    programs.mkdir()
    for name in filter(GCC.fullmatch, os.listdir("/usr/bin")):
        if real := shutil.which(name):
            words = [sys.executable, "-IS", "/.tools/compiler.py", folder, real]
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (programs / name).chmod(0o755)
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"


def main(*arguments):
    prepare_environment()
    with tempfile.TemporaryDirectory() as folder:
        wrap_compilers(folder)
        build(*arguments)


def build(goal, backend_name, *folders):
    [archive] = glob.glob("/.inputs/*")
    shutil.unpack_archive(archive, "/source")
    [root] = glob.glob("/source/*/")
    os.chdir(root)
    sys.path[:1] = map(os.path.abspath, folders)
    module, _, attributes = backend_name.partition(":")
    backend = functools.reduce(
        getattr, filter(None, attributes.split(".")), importlib.import_module(module)
    )
    os.mkdir("/built")
    if goal == "metadata" and hasattr(backend, "prepare_metadata_for_build_wheel"):
        os.mkdir("/prepared")
        info = backend.prepare_metadata_for_build_wheel("/prepared")
        shutil.copy(f"/prepared/{info}/METADATA", "/built")
        return
    with zipfile.ZipFile(f"/built/{backend.build_wheel('/built')}") as wheel:
        name = min((n for n in wheel.namelist() if n.endswith(".dist-info/METADATA")), key=len)
        Path("/built/METADATA").write_bytes(wheel.read(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
