"""Bus bandwidth against message size: as bars for a terminal, and as SVG or a page."""

import math

from imgforge.model.fabric import OPERATIONS, FabricResult, size_text
from imgforge.report.html import template

_BAR = 40
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 730, 90, 380  # the plot's edges in a picture of 760 by 440
_COLOURS = {"all_reduce": "#0b62a4", "alltoall": "#c2570c"}


def bars(result: FabricResult) -> str:
    """Each operation has its own scale, on which `|` marks the floor."""
    blocks = []
    for name, points in result.curves.items():
        floor = result.floors.get(name)
        top = max(0.01, floor or 0, *(point.bus_bandwidth for point in points))
        lines = [
            f"{OPERATIONS[name]}: bus bandwidth in GB/s" + (f", | floor {floor:g}" if floor else "")
        ]
        for point in points:
            bar = ("#" * round(point.bus_bandwidth / top * _BAR)).ljust(_BAR)
            if floor:
                at = max(1, round(floor / top * _BAR))
                bar = f"{bar[: at - 1]}|{bar[at:]}"
            lines.append(f"{size_text(point.size):>8} {point.bus_bandwidth:8.2f} {bar}".rstrip())
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def picture(result: FabricResult, page: bool) -> str:
    """It needs no other file and no script. A `page` is HTML, with the findings and figures too."""
    powers = [math.log2(point.size) for points in result.curves.values() for point in points]
    low, high = math.floor(min(powers, default=10) + 0.1), math.ceil(max(powers, default=20))
    low, high = (low, high) if high > low else (low - 1, low + 1)
    step = _round_step(_highest(result) / 5)
    steps = math.floor(_highest(result) / step) + 1

    def x(power: float) -> float:
        return round(_LEFT + (power - low) / (high - low) * (_RIGHT - _LEFT), 1)

    def y(rate: float) -> float:
        return round(_BOTTOM - rate / (steps * step) * (_BOTTOM - _TOP), 1)

    curves = [
        {
            "name": OPERATIONS[name],
            "colour": _COLOURS[name],
            "floor": name in result.floors and (y(result.floors[name]), result.floors[name]),
            "points": [(x(math.log2(p.size)), y(p.bus_bandwidth), p) for p in points],
        }
        for name, points in result.curves.items()
    ]
    labelled = range(high, low - 1, -math.ceil((high - low) / 12))
    return template("fabric.html.j2" if page else "fabric.svg.j2").render(
        result=result,
        curves=curves,
        sizes=[(x(power), size_text(1 << max(0, power))) for power in labelled],
        rates=[(y(n * step), f"{n * step:g}") for n in range(steps + 1)],
        edges=(_LEFT, _RIGHT, _TOP, _BOTTOM),
        size_text=size_text,
    )


def _highest(result: FabricResult) -> float:
    rates = [point.bus_bandwidth for points in result.curves.values() for point in points]
    return max([0.01, *rates, *result.floors.values()])


def _round_step(least: float) -> float:
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
