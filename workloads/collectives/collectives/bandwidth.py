"""Times collectives, checks every value, and prints nccl-tests' table. Start it with start.sh."""

import argparse
import os
import socket
import statistics
import sys
import time

import table
import torch
import torch.distributed as dist
from demo import loop, ranks, results

PERIOD = 7
PIECE = PERIOD << 20  # values compared at once, so that a check needs little memory
NAME_BYTES = 200


def pieces(tensor):
    """Each piece, with 0, 1, ... 6, 0, 1, ... of its length: a value out of place is wrong too."""
    ramp = (torch.arange(min(PIECE, len(tensor)), device=tensor.device) % PERIOD).float()
    return [(piece, ramp[: len(piece)]) for piece in tensor.split(PIECE)]


def fill(tensor, base):
    for piece, ramp in pieces(tensor):
        piece.copy_(base + ramp)


def count_wrong(tensor, base, slope=1):
    return sum(int((piece != base + slope * ramp).sum()) for piece, ramp in pieces(tensor))


class AllReduce:
    """All values are whole and under 2**24, so float32 adds them exactly in any order."""

    form = "in place"

    def __init__(self, count, device):
        self.data = torch.zeros(count, device=device)

    def run(self):
        dist.all_reduce(self.data)

    def check(self):
        world = dist.get_world_size()
        fill(self.data, 1 + dist.get_rank() % 256)
        self.run()
        wrong = count_wrong(self.data, sum(1 + rank % 256 for rank in range(world)), world)
        self.data.zero_()  # repeated sums of anything else would overflow
        return wrong


class AllToAll:
    """Each block's values say who sent it to whom."""

    form = "out of place"

    def __init__(self, count, device):
        world = dist.get_world_size()
        self.sent = torch.zeros(max(1, count // world) * world, device=device)
        self.data = torch.zeros_like(self.sent)

    def run(self):
        dist.all_to_all_single(self.data, self.sent)

    def check(self):
        rank, world = dist.get_rank(), dist.get_world_size()

        def base(sender, receiver):
            return 1 + (sender * world + receiver) % (1 << 20) * PERIOD

        for peer, block in enumerate(self.sent.chunk(world)):
            fill(block, base(rank, peer))
        self.data.zero_()
        self.run()
        blocks = enumerate(self.data.chunk(world))
        return sum(count_wrong(block, base(peer, rank)) for peer, block in blocks)


OPERATIONS = {"all_reduce": AllReduce, "alltoall": AllToAll}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--operation", choices=OPERATIONS, action="append", help="by default, each in turn")
    add("-b", "--min-bytes", type=table.size, metavar="SIZE", help="by default, the last size")
    add("-e", "--max-bytes", type=table.size, metavar="SIZE", help="such as 4G; by default 32M")
    add("--elements", type=loop.positive, help="the last size, in float32 values")
    add("-f", "--factor", type=int, default=2, help="from one size to the next")
    add("--iterations", type=loop.positive, default=20)
    add("--warm-up", type=int, default=5, metavar="ITERATIONS")
    add(
        "--min-bandwidth",
        type=float,
        default=os.environ.get("NCCL_TESTS_MIN_BW"),
        metavar="GB/S",
        help="fail under 90%% of this average; by default NCCL_TESTS_MIN_BW",
    )
    arguments = parser.parse_args()
    if arguments.elements:
        arguments.max_bytes = arguments.elements * table.FLOAT_BYTES
    arguments.max_bytes = arguments.max_bytes or max(arguments.min_bytes or 0, table.size("32M"))
    arguments.min_bytes = arguments.min_bytes or arguments.max_bytes
    if arguments.min_bytes > arguments.max_bytes:
        parser.error("--min-bytes is more than --max-bytes")
    if arguments.factor < 2:
        parser.error("--factor must be 2 or more")
    return arguments


def gather(numbers, device):
    """Every rank's numbers, by a collective other than those on trial."""
    own = torch.tensor(numbers, dtype=torch.float64, device=device)
    everyone = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, own)
    return [each.tolist() for each in everyone]


def devices(device):
    model = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    line = (
        f"#  Rank {dist.get_rank():2} Group  0 Pid {os.getpid():6} on {socket.gethostname():>10} "
        f"device {device.index or 0:2} {model}"
    )
    lines = gather(list(line.encode()[:NAME_BYTES].ljust(NAME_BYTES)), device)
    return [bytes(map(int, each)).decode(errors="replace").rstrip() for each in lines]


def measure(operation, arguments, device):
    """The ranks' mean seconds for one run, and the wrong values of all ranks."""

    def repeat(times):
        for _ in range(times):
            operation.run()
        if device.type == "cuda":
            torch.cuda.synchronize()

    repeat(arguments.warm_up)
    dist.barrier()
    started = time.perf_counter()
    repeat(arguments.iterations)
    seconds = (time.perf_counter() - started) / arguments.iterations
    times, wrong = zip(*gather([seconds, operation.check()], device))
    return statistics.fmean(times), int(sum(wrong))


def sweep(name, arguments, device):
    """Prints one operation's table, and returns its faults."""
    world, kind = dist.get_world_size(), OPERATIONS[name]
    ranks.say(f"# {name} through torch {torch.__version__} and {dist.get_backend()}")
    ranks.say(f"# torch does this only {kind.form}, so the table's halves are two runs of that")
    ranks.say("\n".join(["#", "# Using devices", *devices(device), "#", table.header()]))
    rates, wrong, checked = [], 0, 0
    for asked in table.sizes(arguments.min_bytes, arguments.max_bytes, arguments.factor):
        operation = kind(max(1, asked // table.FLOAT_BYTES), device)
        size = len(operation.data) * table.FLOAT_BYTES
        runs = [measure(operation, arguments, device) for _ in range(2)]
        ranks.say(table.row(name, size, world, runs))
        rates += [table.bandwidths(name, size, seconds, world)[1] for seconds, _ in runs]
        wrong += sum(count for _, count in runs)
        checked += len(runs) * world * len(operation.data)
        del operation  # before the next size's buffers are made
    average, floor = statistics.fmean(rates), arguments.min_bandwidth
    ranks.say(table.footer(wrong, average, floor))
    right = results.value(f"right values of {name} on {world} ranks", checked, checked - wrong)
    results.report(values=[right])
    faults = [f"{name} gave {wrong} wrong values of {checked}"] if wrong else []
    if table.is_slow(average, floor):
        faults.append(f"{name} reached {average:g} GB/s, and {floor:g} is expected")
    return faults


def main():
    arguments = parse_arguments()
    device = ranks.join(arguments.device)
    if dist.get_world_size() == 1:
        results.skip("exchange", "there is one rank, so no value left it")
    names = arguments.operation or OPERATIONS
    faults = [fault for name in names for fault in sweep(name, arguments, device)]
    failed = bool(faults) and dist.get_rank() == 0
    if failed:
        print("\n".join(faults), file=sys.stderr, flush=True)
    ranks.leave(status=int(failed))


if __name__ == "__main__":
    main()
