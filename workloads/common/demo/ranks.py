"""Joins and leaves the group of ranks that torchrun started."""

import os
import sys

import torch
import torch.distributed as dist


def join(kind):
    """Returns this rank's device. `kind` is "cuda", with NCCL, or "cpu", with gloo."""
    if "RANK" not in os.environ:
        sys.exit("start this program with its launcher, or with torchrun")
    device = torch.device("cpu")
    if kind == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    elif os.environ["WORLD_SIZE"] == os.environ.get("LOCAL_WORLD_SIZE"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # the cluster's interface may not exist here
    dist.init_process_group("nccl" if kind == "cuda" else "gloo")
    return device


def say(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def leave():
    """Destroying a gloo group deadlocks torch 2.3 now and then, so it ends with the process."""
    dist.barrier()
    if dist.get_backend() == "gloo":
        sys.stdout.flush()
        os._exit(0)
    dist.destroy_process_group()
