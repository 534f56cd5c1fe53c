"""Writes names as Slurm's host lists, which `--nodes` reads back."""

import re
from collections.abc import Iterable


def ranges(names: Iterable[str]) -> list[str]:
    """a, b08, b09, b10 and b12 give a and b[08-10,12]. A name's last number is the one folded."""
    families: dict[tuple[str, str], list[str]] = {}
    alone = []
    for name in dict.fromkeys(names):
        if found := re.fullmatch(r"(.*?)([0-9]{1,18})([^0-9]*)", name):
            families.setdefault((found[1], found[3]), []).append(found[2])
        else:
            alone.append(name)
    folded = [
        f"{stem}[{_runs(numbers)}]{ending}" if numbers[1:] else f"{stem}{numbers[0]}{ending}"
        for (stem, ending), numbers in families.items()
    ]
    return sorted([*alone, *folded])


def _runs(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda text: (len(text), text)):
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs)
