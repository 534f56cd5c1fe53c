"""What a step on one node has to ask for, inside the Slurm job that we run in."""

import os
import re
from functools import cache

from imgforge.cache.tools import run_tool
from imgforge.node import hostlist


def step_options(node: str) -> list[str]:
    """A step inherits a job's `--gpus`, which counts those of all nodes, and would be refused."""
    job = os.environ.get("SLURM_JOB_ID", "")
    if not (job.isdigit() and os.environ.get("SLURM_GPUS")):
        return []
    held = _gpus(job).get(node)
    return [f"--gpus={held}"] if held else []


@cache
def _gpus(job: str) -> dict[str, int]:
    described = run_tool(["scontrol", "--details", "show", "job", job], timeout=60).stdout
    return {
        host.name: sum(map(int, re.findall(r"\bgpu:(?:[^:,(]+:)?(\d+)(?=[(,]|$)", resources)))
        for nodes, resources in re.findall(r"^ +Nodes=(\S+) CPU_IDs=.* GRES=(\S+)", described, re.M)
        for host in hostlist.parse_hosts(nodes, "scontrol show job")
    }
