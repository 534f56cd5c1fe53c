"""Which port of one node is which of another's. A rail is one such port on every node."""

from collections import Counter
from collections.abc import Mapping, Sequence

from imgforge.node.cards import Port, natural


def label(port: Port) -> str:
    return port.device if port.number == 1 else f"{port.device}:{port.number}"


def rails(held: Mapping[str, Sequence[Port]]) -> dict[str, dict[str, Port]]:
    """Each node's ports, under the names that they have on the most usual kind of node."""
    names = {node: frozenset(map(label, ports)) for node, ports in held.items()}
    alike = Counter(filter(None, names.values()))
    usual = max(held, key=lambda node: (alike[names[node]], len(names[node])), default="")
    return {node: _matched(ports, held[usual]) for node, ports in held.items()}


def _matched(ports: Sequence[Port], model: Sequence[Port]) -> dict[str, Port]:
    """The kernel numbers devices as it finds them, so one card more or less renames the rest."""
    named = {label(port): port for port in ports}
    if named.keys() == set(map(label, model)):
        return named
    slots, own = ({_slot(port): port for port in each if port.pci} for each in (model, ports))
    placed = (len(slots), len(own)) == (len(model), len(ports))
    if placed and (own.keys() <= slots.keys() or slots.keys() <= own.keys()):
        return {
            label(slots[slot]) if slot in slots else f"{label(port)} at {slot[0]}": port
            for slot, port in own.items()
        }
    if len(ports) == len(model):  # another board, or the virtual functions that a pod was given
        return dict(zip(map(label, _in_order(model)), _in_order(ports), strict=True))
    return named


def _slot(port: Port) -> tuple[str, int]:
    return port.pci[-1] if port.pci else "", port.number


def _in_order(ports: Sequence[Port]) -> list[Port]:
    return sorted(ports, key=lambda port: (_slot(port)[0], natural(label(port))))
