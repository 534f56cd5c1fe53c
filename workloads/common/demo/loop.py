"""The training loop: steps, checkpoints and throughput, on any number of ranks."""

import argparse
import functools
import time
from pathlib import Path

import torch
import torch.distributed as dist

from demo import engines, ranks, results


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def add_arguments(parser, **defaults):
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add(
        "--steps",
        type=positive,
        default=500,
        help="optimizer steps, those of a checkpoint included",
    )
    add("--batch-size", type=positive, default=8, help="samples in one pass of one rank")
    add("--global-batch-size", type=positive, help="samples in a step; by default, one pass a rank")
    add("--learning-rate", type=float, default=3e-4)
    add("--checkpoints", type=Path, metavar="FOLDER", help="save there, and resume from there")
    add("--save-every", type=positive, default=100, metavar="STEPS")
    add("--log-every", type=positive, default=10, metavar="STEPS")
    add("--deepspeed", metavar="CONFIG", help="train under DeepSpeed, with this JSON file")
    parser.set_defaults(**defaults)


def rows(number, batch_size, total):
    """Which of `total` samples make up batch `number`. Each epoch has an order of its own."""
    places = range(number * batch_size, (number + 1) * batch_size)
    return [int(_order(place // total, total)[place % total]) for place in places]


@functools.lru_cache(maxsize=2)
def _order(epoch, total):
    return torch.randperm(total, generator=torch.Generator().manual_seed(epoch))


def train(model, loss_of, arguments, device, unit="samples", per_sample=1, after_step=None):
    """Reports the losses, and returns the engine with them.

    `loss_of(model, number)` gives the loss of batch `number`, and torch's random numbers are
    seeded by that number. A run with the same global batch size thus sees the same data, on any
    number of ranks and however often it resumes.
    """
    rank, world = dist.get_rank(), dist.get_world_size()
    passes = _passes(arguments, world)
    kind = engines.DeepSpeedEngine if arguments.deepspeed else engines.TorchEngine
    engine = kind(model.train(), arguments, device, passes)
    done = engine.restore(arguments.checkpoints) if arguments.checkpoints else 0
    if done:
        ranks.say(f"resuming after step {done}")
    losses = []
    logged, since = done, time.monotonic()
    for step in range(done + 1, arguments.steps + 1):
        loss = torch.zeros((), device=device)
        for turn in range(passes):
            number = ((step - 1) * passes + turn) * world + rank
            torch.manual_seed(1 + number)
            loss += engine.backward(lambda m, n=number: loss_of(m, n), turn == passes - 1)
        dist.all_reduce(loss)
        losses.append(loss.item() / (passes * world))
        last = step == arguments.steps
        if step % arguments.log_every == 0 or last:
            now = time.monotonic()
            count = (step - logged) * passes * world * arguments.batch_size * per_sample
            ranks.say(f"step {step}  loss {losses[-1]:.6f}  {count / (now - since):.1f} {unit}/s")
            logged, since = step, now
        if arguments.checkpoints and (step % arguments.save_every == 0 or last):
            engine.save(arguments.checkpoints, step)
        if after_step:
            after_step(step, losses[-1])
    results.report(losses=losses)
    return engine, losses


def _passes(arguments, world):
    one_pass = arguments.batch_size * world
    passes, rest = divmod(arguments.global_batch_size or one_pass, one_pass)
    if rest or not passes:
        raise SystemExit(
            f"--global-batch-size must be a multiple of {one_pass}: "
            f"{world} ranks with --batch-size {arguments.batch_size}"
        )
    return passes
