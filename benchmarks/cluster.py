"""Times `cluster check` over real sshd servers, against bare ssh under `xargs -P`.

Usage: python -m benchmarks.cluster [MOST_HOSTS], as root, in the repository.

All hosts share this machine's cores, which real ones do not. So each size runs twice: with an
nvidia-smi that answers at once, where the cores are the bound, and with one that takes a while,
as a real one does. The peer only runs that nvidia-smi on each host.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.services.hosts import Hosts, hosts
from tests.standins.node import Node

JOBS, WAIT = 20, 2
NOISE = 1.15  # by how much a round may be slower than the first size's
QUERY = "--query-gpu=index,driver_version,name --format=csv,noheader"


def timed(command: list[object], given: str = "") -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), input=given, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr[-2000:]}")
    return time.perf_counter() - began, done.stdout


def measure(site: Hosts, node: Node, size: int, jobs: int) -> tuple[float, float]:
    names = [host.name for host in site.all[:size]]
    check = [sys.executable, "-m", "imgforge", "cluster", "check", "--cluster=hccpnv6", "--json"]
    where = ["--nodes", ",".join(names), "--ssh-config", site.ssh_config, "--jobs", jobs]
    ours, report = timed([*check, *where])
    ssh = ["ssh", "-n", "-F", site.ssh_config, "{}", f"nvidia-smi {QUERY}"]
    peer, gpus = timed(["xargs", f"-P{jobs}", "-I{}", *ssh], "\n".join(names))
    answered = {finding["subject"] for finding in json.loads(report)[0]["checks"]}
    if answered != set(names) or len(gpus.splitlines()) != size * node.gpus:
        sys.exit("a host was left out")
    return ours, peer


def series(site: Hosts, node: Node, wait: int, runs: list[tuple[int, int]]) -> bool:
    """Whether the time grew no faster than hosts divided by parallelism."""
    slowly = f'[ "$*" != "{QUERY}" ] || sleep {wait}\nexec prompt-nvidia-smi "$@"'
    node.program("nvidia-smi", slowly)
    each_round = []
    for size, jobs in runs:
        ours, peer = measure(site, node, size, jobs)
        each_round.append(ours / math.ceil(size / jobs))
        print(
            f"| {wait} s | {size} | {jobs} | {ours:.1f} s | {each_round[-1]:.2f} s "
            f"| {peer:.1f} s | {ours / peer:.1f} |",
            flush=True,
        )
    return max(each_round) <= NOISE * each_round[0]


def main(most: int = 200) -> int:
    sizes = [(size, JOBS) for size in sorted({min(size, most) for size in (20, 60, most)})]
    with tempfile.TemporaryDirectory() as folder, hosts(Path(folder, "hosts")) as site:
        node = Node(Path(folder, "node"))
        (node.root / "bin/nvidia-smi").rename(node.root / "bin/prompt-nvidia-smi")
        for _ in range(most):
            site.add(env=node.env)
        print(
            f"{os.cpu_count()} cores, one run each. A round is as many hosts as there are jobs.\n"
        )
        print("| Wait | Hosts | Jobs | `cluster check` | Each round | Peer | Ratio |")
        print("|---" * 7 + "|")
        met = series(site, node, 0, sizes)
        met &= series(site, node, WAIT, [*sizes, (sizes[0][0], JOBS // 4)])
    print(f"\nNo round took over {NOISE} times that of the first size: {'yes' if met else 'no'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
