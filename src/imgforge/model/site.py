"""What a cluster profile says about the machines. Of this, an image holds only `Nodes`."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Nodes:
    """What every node should have. None: not stated, and so not demanded."""

    gpus: int | None = None
    nvlink: bool | None = None  # between every pair of GPUs
    devices: str | None = None  # a glob over the names of the RDMA devices that jobs use
    ports: int | None = None  # how many ports those devices have together
    link: str | None = None  # "roce" or "infiniband"
    mtu: int | None = None  # of those ports' network interfaces
    shm: int | None = None  # the least size of /dev/shm, in bytes


@dataclass(frozen=True)
class Launch:
    """How a container is started there."""

    privileged: bool = False
    mounts: Mapping[str, str] = field(default_factory=dict)  # from the target to the host's path
    flags: tuple[str, ...] = ()  # further ones for `docker run`
    rdma_resource: str | None = None  # what a Kubernetes pod asks for to get the RDMA devices


@dataclass(frozen=True)
class Floors:
    """What the fabric must reach."""

    rdma_bandwidth: float | None = None  # Gb/s, for each device
    rdma_latency: float | None = None  # microseconds, at most
    all_reduce: float | None = None  # bus bandwidth in GB/s, at the largest size
    alltoall: float | None = None
