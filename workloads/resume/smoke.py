"""Kills a rank, resumes on fewer ranks, and compares both runs with an unbroken one."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from demo import results

SAVED, KILLED, MIDDLE, END = 6, 9, 16, 24
SIZE = ["--device=cpu", "--width=32", "--batch-size=32", "--global-batch-size=64"]
KILL = re.compile(r"failed \(exitcode: -9\) local_rank: 0.*")  # torchrun's own words


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def train(name, checkpoints, *options, ranks, steps, restarts=0):
    """Returns the log, and the losses of the attempt that finished."""
    result = checkpoints.with_name(f"{name}.json")
    env = {"RANKS": ranks, "RESTARTS": restarts, "IMGFORGE_RESULT": result, "OMP_NUM_THREADS": 1}
    env.update(NODES=1, NODE_RANK=0, MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    done = subprocess.run(
        [
            *("bash", str(Path(__file__).with_name("start.sh")), *SIZE, *options),
            *(f"--steps={steps}", f"--checkpoints={checkpoints}", f"--save-every={SAVED}"),
            *("--learning-rate=0.01", "--log-every=1"),
        ],
        env={**os.environ, **{key: str(value) for key, value in env.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        # What went wrong follows the kill that was meant.
        print(KILL.split(done.stdout)[-1], flush=True)
        sys.exit(f"the {name} run exits with code {done.returncode}")
    losses = json.loads(result.read_text())["losses"]
    if not losses:
        sys.exit(f"{done.stdout}the {name} run took no step")
    return done.stdout, losses


def numbers(pattern, log):
    return [int(number) for number in re.findall(pattern, log)]


def compare(name, log, losses, *, workers, steps, expected, tolerance):
    ranks_seen = numbers(r"attempt \d+ on (\d+) ranks", log)
    return [
        results.value(f"{name}: ranks of each attempt", workers, ranks_seen),
        results.value(f"{name}: steps taken", steps, numbers(r"step (\d+)  loss", log)),
        results.value(f"{name}: final loss", expected, losses[-1], tolerance),
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        _, unbroken = train("unbroken", Path(folder, "a"), ranks=2, steps=END)
        shared, drill = Path(folder, "b"), f"--kill-after={KILLED}"
        killed = train("killed", shared, drill, ranks=2, steps=MIDDLE, restarts=1)
        shrunk = train("shrunk", shared, ranks=1, steps=END)
    values = [
        results.value("the unbroken run halves its loss", True, unbroken[-1] < unbroken[0] / 2),
        results.value("kills that torchrun saw", 1, len(KILL.findall(killed[0]))),
        *compare(
            "after a kill",
            *killed,
            workers=[2, 2],
            steps=[*range(1, KILLED + 1), *range(SAVED + 1, MIDDLE + 1)],
            expected=unbroken[MIDDLE - 1],
            tolerance=1e-6,
        ),
        *compare(
            "on fewer ranks",
            *shrunk,
            workers=[1],
            steps=list(range(MIDDLE + 1, END + 1)),
            expected=unbroken[END - 1],
            tolerance=1e-4,  # one rank adds up what two did, in another order
        ),
    ]
    results.report(values=values)
    for value in values:
        print(f"{value['name']}: {value['actual']}, expected {value['expected']}")


if __name__ == "__main__":
    main()
