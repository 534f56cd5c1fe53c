"""Trains a small network that any number of ranks can resume. Start it with start.sh."""

import argparse
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from demo import loop, ranks
from torch import nn

FEATURES, CLASSES = 16, 4


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=loop.positive, default=4096)
    parser.add_argument(
        "--kill-after",
        type=loop.positive,
        metavar="STEP",
        help="a drill: on the first attempt, rank 0 gets SIGKILL after this step",
    )
    loop.add_arguments(
        parser,
        batch_size=32,
        global_batch_size=32 * 192,  # divides among 1 to 4, 6, 8, 12 or 24 nodes of eight
        checkpoints=Path(os.environ.get("DATA_DIR", "/data"), "checkpoints", "resume"),
    )
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    device = ranks.join(arguments.device)
    restarts = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))
    ranks.say(f"attempt {restarts + 1} on {dist.get_world_size()} ranks")
    torch.manual_seed(0)
    width = arguments.width
    model = nn.Sequential(
        *(nn.Linear(FEATURES, width), nn.GELU(), nn.Dropout(0.1)),
        *(nn.Linear(width, width), nn.GELU(), nn.Linear(width, CLASSES)),
    )
    teacher = torch.randn(FEATURES, CLASSES).to(device)

    def loss_of(model, _number):
        inputs = torch.randn(arguments.batch_size, FEATURES, device=device)
        labels = (inputs @ teacher).argmax(1)
        return nn.functional.cross_entropy(model(inputs.to(next(model.parameters()))), labels)

    def drill(step, _loss):
        if step == arguments.kill_after and restarts == 0 and dist.get_rank() == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    loop.train(model, loss_of, arguments, device, after_step=drill)
    ranks.leave()


if __name__ == "__main__":
    main()
