"""What surrounds a fine-tuning that can also run on made-up inputs."""

import tempfile
from pathlib import Path

import torch

from demo import engines, ranks


def run(arguments, fine_tune, write_tiny):
    """With --tiny, `write_tiny(folder)` makes the inputs and gives the arguments that name them."""
    engines.refuse_sharded_weights(arguments)
    device = ranks.join(arguments.device)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.tiny:
            vars(arguments).update(write_tiny(Path(folder)))
        fine_tune(arguments, device)
    ranks.leave()
