"""Checks that the compiled programs would start, and as the ranks of one MPI job."""

import subprocess
import sys
from pathlib import Path

from demo import results

BUILD = Path(__file__).with_name("build")
PROGRAMS = ("all_reduce_perf", "alltoall_perf")


def faults(program):
    if not program.exists():
        return [f"{program} is missing"]
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, timeout=60)
    lines = [line.strip() for line in (listed.stdout + listed.stderr).splitlines()]
    # The container runtime brings the driver's libraries, and only where there is a GPU.
    driver = ("libcuda.so", "libnvidia-")
    found = [line for line in lines if "not found" in line and not line.startswith(driver)]
    if not any(line.startswith("libmpi.so") for line in lines):
        found.append("it does not link MPI, so each rank would measure itself alone")
    return [f"{program.name}: {fault}" for fault in found]


def main():
    if (BUILD / "not-compiled").exists():
        reason = (BUILD / "not-compiled").read_text().strip()
        results.skip("nccl-tests", f"{reason}; run_nccl_test.sh uses its torch program")
        return
    found = [fault for name in PROGRAMS for fault in faults(BUILD / name)]
    if not (BUILD / "mpirun").exists():
        found.append(f"{BUILD / 'mpirun'} leads to no mpirun")
    if found:
        sys.exit("\n".join(found))
    results.report(notes=[f"{name} finds its libraries and links MPI" for name in PROGRAMS])


if __name__ == "__main__":
    main()
