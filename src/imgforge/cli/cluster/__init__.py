"""`imgforge cluster`: the commands that reach many nodes."""

import click

from imgforge.cli.groups import lazy_group

COMMANDS = {
    "check": "Check every node, and name the odd ones out.",
    "order": "Sort hosts by switch, and write the hostfile.",
    "rdma": "Measure bandwidth and latency between pairs of hosts.",
    "nccl": "Measure all-reduce and all-to-all in the image.",
}


@click.group("cluster", cls=lazy_group(__name__, COMMANDS))
def command() -> None:
    """Check a cluster's nodes and test its fabric. Nothing on a node is changed."""
