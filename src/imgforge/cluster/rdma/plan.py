"""Who is measured against whom, when, and on which cores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from imgforge.cluster.rdma.survey import End, Ends

CORES = 2  # for each program
MOST_LINKS = 8  # in a round: by default, sshd drops logins once ten are under way


@dataclass(frozen=True)
class Pinned:
    end: End
    cores: tuple[int, ...]


@dataclass(frozen=True)
class Link:
    """One rail on two hosts. The client writes to the server."""

    name: str
    server: Pinned
    client: Pinned


@dataclass(frozen=True)
class Pair:
    server: str
    client: str
    rounds: Sequence[Sequence[Link]]  # the links of one round run together


def waves(ends: Ends) -> list[list[Pair]]:
    """The pairs of one wave share no host, so they can run at the same time."""
    planned: list[list[Pair]] = []
    busy: list[set[str]] = []
    for (server, client), names in _partners(ends).items():
        rounds: list[list[Link]] = []
        for name in names:
            _place(rounds, name, ends[server][name], ends[client][name])
        free = next((n for n, hosts in enumerate(busy) if not hosts & {server, client}), len(busy))
        if free == len(busy):
            planned.append([])
            busy.append(set())
        planned[free].append(Pair(server, client, rounds))
        busy[free] |= {server, client}
    return planned


def _partners(ends: Ends) -> dict[tuple[str, str], list[str]]:
    """Neighbours in the list. A port left over gets the nearest host where that port works."""
    nodes = [node for node in ends if ends[node]]
    found = {
        (one, other): [name for name in ends[one] if name in ends[other]]
        for one, other in zip(nodes[::2], nodes[1::2], strict=False)
    }
    covered = {(node, name) for pair, names in found.items() for node in pair for name in names}
    for place, node in enumerate(nodes):
        for name in ends[node]:
            if (node, name) in covered:
                continue
            if peer := next((n for n in _outwards(nodes, place) if name in ends[n]), None):
                found.setdefault((peer, node), []).append(name)
                covered |= {(node, name), (peer, name)}
    return {pair: names for pair, names in found.items() if names}


def _outwards(nodes: Sequence[str], place: int) -> Iterator[str]:
    for step in range(1, len(nodes)):
        yield from (nodes[n] for n in (place - step, place + step) if 0 <= n < len(nodes))


def _place(rounds: list[list[Link]], name: str, server: End, client: End) -> None:
    for links in rounds:
        one = _beside(server, [link.server for link in links])
        other = _beside(client, [link.client for link in links])
        if one and other and len(links) < MOST_LINKS:
            links.append(Link(name, one, other))
            return
    rounds.append([Link(name, *(Pinned(end, end.cpus[:CORES]) for end in (server, client)))])


def _beside(end: End, others: Sequence[Pinned]) -> Pinned | None:
    """None where it would have to share a PCIe uplink or a core with one of the others."""
    if any(_uplink(other.end) == _uplink(end) for other in others):
        return None
    used = {core for other in others for core in other.cores}
    cores = [cpu for cpu in end.cpus if cpu not in used][:CORES]
    return Pinned(end, tuple(cores)) if len(cores) == len(end.cpus[:CORES]) else None


def _uplink(end: End) -> str:
    """All that is under one switch has the same root port, as have the functions of one card."""
    path = end.port.pci
    if len(path) == 1:  # a virtual machine may show the card with no bridge above it
        return path[0].rpartition(".")[0]
    return path[0] if path else end.port.device
