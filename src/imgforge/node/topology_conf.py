"""Reads Slurm's topology.conf, and what `scontrol show topology` prints."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator, Mapping

from imgforge.node.hostlist import InputError, Ranges, lines, read
from imgforge.node.switches import MOST_LEVELS, Switches, Topology, checked

_GROUPS = ("switchname", "blockname", "ringname")
_DETAILS = ("linkspeed", "level", "blockindex", "blocksize")
_FIRST = re.compile(rf"({'|'.join(_GROUPS)})\s*=|include\s", re.IGNORECASE)
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
_PAIR = re.compile(r'(\w+)\s*=\s*("[^"]*"|\S*)\s*')
_FIX = "write SwitchName=NAME with Nodes= or Switches=, or use `scontrol show topology`"


def recognises(text: str, source: str) -> bool:
    return any(_FIRST.match(line) for _, line in lines(text, source))


def parse(text: str, source: str, folder: Path) -> Topology:
    """A host on several leaves, or a leaf under several spines, counts under the first."""
    leaves: dict[str, str] = {}
    parents: dict[str, str] = {}
    places: dict[str, str] = {}
    ranges = Ranges()
    for place, line in _with_included(text, source, folder, set()):
        fields = _fields(line, place)
        switch = next((fields[key] for key in _GROUPS if fields.get(key)), None)
        if not switch and {"blocksizes", "aggregatedblock"} & fields.keys():
            continue
        childless = not {"switches", "nodes"} & fields.keys()
        if not switch or "=" in switch or (childless and fields.keys() - {*_GROUPS, *_DETAILS}):
            raise InputError(place, f"{line!r} describes no switch", _FIX)
        if switch in places:
            raise InputError(place, f"{switch} is also at {places[switch]}", "describe it once")
        places[switch] = place
        if fields.get("switches"):  # scontrol also gives a spine the nodes of its leaves
            for child in ranges.expand(fields["switches"], place):
                parents.setdefault(child, switch)
        else:
            for name in ranges.expand(fields.get("nodes", ""), place):
                leaves.setdefault(name.lower(), switch)
    for child, parent in parents.items():
        if child not in places:
            raise InputError(places[parent], f"there is no switch {child}", "add or remove it")
    above = {leaf: _above(leaf, parents, places) for leaf in dict.fromkeys(leaves.values())}
    return {name: above[leaf] for name, leaf in leaves.items()}


def _with_included(
    text: str, source: str, folder: Path, seen: set[Path]
) -> Iterator[tuple[str, str]]:
    for place, line in lines(text, source):
        if not (include := _INCLUDE.fullmatch(line)):
            yield place, line
            continue
        path = folder / include[1]
        fix = "give --command 'scontrol show topology'"
        if path in seen or len(seen) >= 100:
            raise InputError(place, f"{path} is included twice, or after 100 other files", fix)
        seen.add(path)
        yield from _with_included(read(path, fix), str(path), folder, seen)


def _fields(line: str, place: str) -> dict[str, str]:
    fields, position = {}, 0
    while position < len(line):
        pair = _PAIR.match(line, position)
        if not pair:
            fix = "write KEY=VALUE, with no space in a list"
            raise InputError(place, f"{line[position:]!r} belongs to no key", fix)
        if pair[1].lower() in fields:
            raise InputError(place, f"{pair[1]} is given twice", "write one switch on each line")
        value = re.sub(r"\s+", ",", pair[2].strip('"').strip())
        listed = pair[1].lower() in ("nodes", "switches")
        fields[pair[1].lower()] = value.replace("(null)", "") if listed else pair[2].strip('"')
        position = pair.end()
    return fields


def _above(leaf: str, parents: Mapping[str, str], places: Mapping[str, str]) -> Switches:
    switches: Switches = (leaf,)
    while switches[0] in parents and len(switches) <= MOST_LEVELS:
        parent = parents[switches[0]]
        if parent in switches:
            raise InputError(places[parent], f"{parent} is below itself", "remove the loop")
        switches = (*checked((parent,), places[parent]), *switches)
    return checked(switches, places[leaf])
