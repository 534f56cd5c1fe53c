"""All-reduces known values and checks them on every rank. Start it with start_all_reduce.sh."""

import argparse
import json
import os
import sys

import torch
import torch.distributed as dist

PERIOD = 4


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--elements", type=int, default=1 << 26, help="float32 values per rank")
    return parser.parse_args()


def measure(elements, device):
    """Rank r gives (r + 1) times 1, 2, 3, 4, repeated. All sums are exact in float32."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    pattern = torch.arange(1, PERIOD + 1, dtype=torch.float32, device=device)
    operations = {
        "sum": (dist.ReduceOp.SUM, ranks * (ranks + 1) // 2),
        "max": (dist.ReduceOp.MAX, ranks),
    }
    for name, (operation, factor) in operations.items():
        tensor = (pattern * (rank + 1)).repeat(max(1, elements // PERIOD), 1)
        dist.all_reduce(tensor, operation)
        # Each column's least and greatest value stand for all of its elements.
        yield {
            "name": f"{name} on rank {rank} of {ranks}",
            "expected": [[factor * n for n in range(1, PERIOD + 1)]] * 2,
            "actual": [tensor.amin(0).tolist(), tensor.amax(0).tolist()],
        }


def main():
    arguments = parse_arguments()
    device = torch.device("cpu")
    if arguments.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    elif os.environ["WORLD_SIZE"] == os.environ["LOCAL_WORLD_SIZE"]:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # the cluster's interface may not exist here
    dist.init_process_group("nccl" if arguments.device == "cuda" else "gloo")
    rank, by_rank = dist.get_rank(), [None] * dist.get_world_size()
    dist.all_gather_object(by_rank, list(measure(arguments.elements, device)))
    if rank != 0:
        return
    values = [value for own in by_rank for value in own]
    if "IMGFORGE_RESULT" in os.environ:
        with open(os.environ["IMGFORGE_RESULT"], "w") as file:
            json.dump({"values": values}, file)
    wrong = [value for value in values if value["actual"] != value["expected"]]
    if wrong:
        sys.exit(f"wrong values: {wrong}")
    print(f"all-reduce is right on {len(by_rank)} ranks")


def leave():
    """Destroying a gloo group deadlocks torch 2.3 now and then, so it ends with the process."""
    dist.barrier()
    if dist.get_backend() == "gloo":
        sys.stdout.flush()
        os._exit(0)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
    leave()
