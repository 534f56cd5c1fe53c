"""Reads host lists."""

from __future__ import annotations

import codecs
import ipaddress
import re
from dataclasses import dataclass
from typing import Iterator

MOST_NAMES = 1_000_000
HOST_NAME = re.compile(r"(?=.*[a-z])\w[\w.-]*", re.ASCII | re.IGNORECASE)
HOST_FIX = "write one name or address on each line, such as 10.0.0.7, gpu[01-04] or gpu05 slots=8"


class InputError(Exception):
    def __init__(self, place: str, problem: str, fix: str) -> None:
        super().__init__(f"{place}: {problem}\n  fix: {fix}")
        self.place, self.problem, self.fix = place, problem, fix


@dataclass(frozen=True)
class Host:
    name: str
    options: tuple[str, ...] = ()  # such as slots=8, kept for mpirun


def decode(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def expand(expression: str, place: str) -> list[str]:
    """Slurm's host lists: a,b[08-10,12] is a, b08, b09, b10 and b12."""
    names = []
    for item in filter(None, re.split(r",(?![^\[]*\])", expression)):
        stems = [""]
        for index, part in enumerate(re.split(r"\[([^\[\]]*)\]", item)):
            if "[" in part or "]" in part:
                raise InputError(place, f"the brackets of {item!r} do not pair", "write n[1-4,7]")
            endings = _numbers(part, place) if index % 2 else [part]
            _limit(len(stems) * len(endings), place)
            stems = [stem + ending for stem in stems for ending in endings]
        names += stems
    return names


def _numbers(ranges: str, place: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise InputError(place, f"{part!r} is not a rising range", "write n[1-4,7]")
        first, last = int(found[1]), int(found[2] or found[1])
        _limit(len(numbers) + last - first, place)
        numbers += [str(number).zfill(len(found[1])) for number in range(first, last + 1)]
    return numbers


def _limit(count: int, place: str) -> None:
    if count > MOST_NAMES:
        raise InputError(place, f"that is over {MOST_NAMES:,} names", "check the range")


def _lines(text: str, source: str) -> Iterator[tuple[str, str]]:
    """Each line that says something, with its place. A backslash continues a line."""
    held = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        held += line.partition("#")[0].rstrip()
        if held.endswith("\\"):
            held = held[:-1]
            continue
        if held.strip():
            yield f"{source}:{number}", held.strip()
        held = ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def parse_hosts(text: str, source: str) -> list[Host]:
    hosts = []
    seen: dict[str, str] = {}
    for place, line in _lines(text, source):
        expression, *options = re.sub(r",\s+", ",", line).split()
        names = expand(expression, place)
        wrong = [name for name in names if not (_is_address(name) or HOST_NAME.fullmatch(name))]
        if wrong or not all("=" in option for option in options):
            raise InputError(place, f"{(wrong or [line])[0]!r} is not a host", HOST_FIX)
        for name in names:
            if name.lower() in seen:
                raise InputError(place, f"{name} is also at {seen[name.lower()]}", "list it once")
            seen[name.lower()] = place
            hosts.append(Host(name, tuple(options)))
    if not hosts:
        raise InputError(source, "it names no host", HOST_FIX)
    return hosts
