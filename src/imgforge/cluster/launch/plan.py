"""What to start, whatever starts it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from imgforge.model.reference import Reference
from imgforge.model.spec import Cluster

MASTER_PORT = 29500
RDMA_DEVICES = "/dev/infiniband"

Image = Reference | Path | str  # in a registry; an exported file; an ID in the engine


@dataclass(frozen=True)
class Plan:
    cluster: Cluster
    image: Image
    name: str  # of the job: a DNS label, so it needs no quoting anywhere
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # the profile's, then the user's
    nodes: int = 1
    gpus: int = 0  # to ask a scheduler for, on each node
    privileged: bool = False
