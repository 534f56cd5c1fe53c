"""The commands that the Megatron-LM launchers print, and the arithmetic that they must obey."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# Each model with the node counts to try. The first is its minimum.
NODES = {
    "llama": {
        "llama2-7b": (1, 3, 32),
        "llama2-13b": (1, 3, 32),
        "llama2-70b": (4, 12, 32),
        "llama3-8b": (1, 3, 32),
        "llama3-70b": (4, 12, 32),
    },
    "mixtral": {"mixtral-8x7b": (2, 6, 32)},
}


@dataclass(frozen=True)
class Command:
    name: str
    fp8: bool
    world: int
    environment: dict
    arguments: list


def dry_run(launcher, model, **variables):
    return subprocess.run(
        ["bash", CHECKOUT / f"start_{launcher}.sh", model],
        env={"PATH": os.environ["PATH"], "DRY_RUN": "1", **variables},
        capture_output=True,
        text=True,
        timeout=60,
    )


def options(words):
    return dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))


def printed(launcher, model, nodes, fp8, mock=False):
    name = f"{model} in {'FP8' if fp8 else 'BF16'} with NODES={nodes}" + " MOCK_DATA=1" * mock
    done = dry_run(launcher, model, NODES=str(nodes), ENABLE_FP8=f"{fp8:d}", MOCK_DATA=f"{mock:d}")
    if done.returncode:
        sys.exit(f"start_{launcher}.sh refuses {name}\n{done.stderr}")
    export, words = map(shlex.split, done.stdout.splitlines())
    program = words.index(str(CHECKOUT / "pretrain_gpt.py"))
    torchrun = options(words[:program])
    world = int(torchrun["nnodes"]) * int(torchrun["nproc_per_node"])
    environment = dict(word.split("=", 1) for word in export[1:])
    return Command(name, fp8, world, environment, words[program + 1 :])


def every_command(launcher):
    for model, counts in NODES[launcher].items():
        yield printed(launcher, model, counts[0], fp8=False, mock=True)
        for nodes in counts:
            for fp8 in (False, True):
                yield printed(launcher, model, nodes, fp8)


def minimum_faults(launcher):
    for model, (least, *_) in NODES[launcher].items():
        if least > 1:
            # Sizes that divide anything leave the minimum as the only reason to refuse.
            done = dry_run(launcher, model, NODES=str(least - 1), TP="1", PP="1", EP="1")
            if done.returncode != 2:
                yield f"{model} starts on fewer than {least} nodes"


def size_faults(command):
    given = options(command.arguments)

    def size(name, default=1):
        return int(given.get(name, default))

    tp, pp, ep = (size(f"{kind}-model-parallel-size") for kind in ("tensor", "pipeline", "expert"))
    heads = size("num-attention-heads")
    replicas = max(1, command.world // (tp * pp))
    for what, whole, part in (
        ("GPUs", command.world, tp * pp * ep),
        ("layers", size("num-layers"), pp),
        ("hidden units", size("hidden-size"), heads),
        ("heads", heads, size("num-query-groups", heads)),
        ("key-value heads", size("num-query-groups", heads), tp),
        # FP8 kernels take matrices whose sides are multiples of 16.
        ("feed-forward units", size("ffn-hidden-size"), tp * 16),
        ("positions", size("seq-length"), tp * 16),
        ("experts", size("num-experts"), ep),
        ("sequences of a step", size("global-batch-size"), replicas * size("micro-batch-size")),
    ):
        if whole % part:
            yield f"{command.name}: {part} does not divide the {whole} {what}"
    if command.fp8 != ("fp8-format" in given):
        yield f"{command.name}: the precision does not follow ENABLE_FP8"
