"""Joins and leaves the group of ranks that torchrun started."""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

PATIENCE = timedelta(hours=1)  # ranks wait while a checkpoint of many gigabytes is written


def join(kind):
    """Returns this rank's device. `kind` is "cuda", with NCCL, or "cpu", with gloo."""
    if "RANK" not in os.environ:
        sys.exit("start this program with its launcher, or with torchrun")
    device = torch.device("cpu")
    if kind == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= torch.cuda.device_count():
            sys.exit(
                f"this node's rank {device.index} has no GPU: torch sees "
                f"{torch.cuda.device_count()}\n"
                "  fix: start the container with --gpus all, lower RANKS, or pass --device=cpu"
            )
        torch.cuda.set_device(device)
    elif os.environ["WORLD_SIZE"] == os.environ.get("LOCAL_WORLD_SIZE"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # the cluster's interface may not exist here
    dist.init_process_group("nccl" if kind == "cuda" else "gloo", timeout=PATIENCE)
    return device


def say(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def leave(status=0):
    """Destroying a gloo group deadlocks torch 2.3 now and then, so it ends with the process."""
    dist.barrier()
    if dist.get_backend() == "gloo":
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    dist.destroy_process_group()
    if status:
        sys.exit(status)
