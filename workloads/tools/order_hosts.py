#!/usr/bin/env python3
"""Orders hosts so that those under one leaf switch, and leaves under one spine, are together.

The topology is Slurm's topology.conf, what `scontrol show topology` prints, or a table with
lines of HOST LEAF [SPINE...]. Under a header row, the columns host, leaf, spine and core may be
anywhere. The list's first known host stays first, as the master. Unknown hosts are named, and go
last.
"""

from __future__ import annotations

import argparse
import codecs
import ipaddress
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping, Sequence, Tuple

Switches = Tuple[str, ...]  # from the top of the network down to a host's leaf

TITLES = (("host", "hostname", "node", "ip"), ("leaf", "switch"), ("spine",), ("core",))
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


@dataclass(frozen=True)
class Order:
    placed: tuple[tuple[Host, Switches], ...]
    unknown: tuple[Host, ...]

    @property
    def hosts(self) -> tuple[Host, ...]:
        return (*(host for host, _ in self.placed), *self.unknown)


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


def parse_topology(text: str, source: str) -> dict[str, Switches]:
    """The switches above each host, by its name in lower case."""
    lines = list(_lines(text, source))
    return _slurm(lines) if any("=" in line for _, line in lines) else _table(lines)


def _table(lines: Sequence[tuple[str, str]]) -> dict[str, Switches]:
    topology: dict[str, Switches] = {}
    columns: list[int] = []
    for place, line in lines:
        cells = _cells(line)
        if not any(cells):
            continue
        if not (columns or topology) and (columns := _header(cells)):
            continue
        if columns:
            cells = [cells[column] for column in columns if column < len(cells)]
        host, *switches = cells or [""]
        if not (host and switches and switches[0]):
            raise InputError(place, f"{host!r} has no switch", "write HOST LEAF [SPINE...]")
        for name in expand(host, place):
            topology.setdefault(name.lower(), tuple(filter(None, reversed(switches))))
    return topology


def _cells(line: str) -> list[str]:
    outside = r'(?![^\[]*\])(?=(?:[^"]*"[^"]*")*[^"]*$)'  # of brackets and quotes
    cells = re.split(f"[,;]{outside}", line)
    if len(cells) == 1:
        cells = re.split(rf"\s+{outside}", line)
    return [cell.strip().strip('"').strip() for cell in cells]


def _header(cells: Sequence[str]) -> list[int]:
    """The columns of the host and its switches, if this row names them. Others are ignored."""
    titles = [cell.lower() for cell in cells]
    found = [[titles.index(title) for title in kind if title in titles] for kind in TITLES]
    return [columns[0] for columns in found if columns] if found[0] and found[1] else []


def _slurm(lines: Sequence[tuple[str, str]]) -> dict[str, Switches]:
    """A host on several leaves, or a leaf under several spines, counts under the first."""
    leaves: dict[str, str] = {}
    parents: dict[str, str] = {}
    places: dict[str, str] = {}
    for place, line in lines:
        pairs = re.findall(r'(\w+)\s*=\s*("[^"]*"|\S*)', line)
        fields = {key.lower(): value.strip('"') for key, value in pairs}
        switch = fields.get("switchname") or fields.get("blockname")
        if not switch and "blocksizes" in fields:
            continue
        if not switch or not {"switches", "nodes"} & fields.keys():
            fix = "write SwitchName=NAME with Nodes= or Switches=, or use `scontrol show topology`"
            raise InputError(place, f"{line!r} describes no switch", fix)
        places[switch] = place
        if fields.get("switches"):  # scontrol also gives a spine the nodes of its leaves
            for child in expand(fields["switches"], place):
                parents.setdefault(child, switch)
        else:
            for name in expand(fields.get("nodes", ""), place):
                leaves.setdefault(name.lower(), switch)
    for child, parent in parents.items():
        if child not in places:
            raise InputError(places[parent], f"there is no switch {child}", "add or remove it")
    return {name: _above(leaf, parents, places) for name, leaf in leaves.items()}


def _above(leaf: str, parents: Mapping[str, str], places: Mapping[str, str]) -> Switches:
    switches: Switches = (leaf,)
    while switches[0] in parents:
        parent = parents[switches[0]]
        if parent in switches:
            raise InputError(places[parent], f"{parent} is below itself", "remove the loop")
        switches = (parent, *switches)
    return switches


def parse_aliases(text: str) -> dict[str, list[str]]:
    """The other names of each name and address, from text in the form of /etc/hosts."""
    aliases: dict[str, list[str]] = {}
    for _, line in _lines(text, ""):
        names = line.lower().split()
        for name in names:
            aliases.setdefault(name, []).extend(names)
    return aliases


def order(
    hosts: Sequence[Host], topology: Mapping[str, Switches], aliases: Mapping[str, Sequence[str]]
) -> Order:
    """Switches come in the order in which the list first reaches them."""
    placed, unknown = [], []
    for host in hosts:
        names = [host.name.lower(), *aliases.get(host.name.lower(), ())]
        names += [name.partition(".")[0] for name in names if not _is_address(name)]
        known = [name for name in names if name in topology]
        if known:
            placed.append((host, topology[known[0]]))
        else:
            unknown.append(host)
    ranks: dict[Switches, int] = {}
    keys = {
        switches: [ranks.setdefault(switches[: n + 1], len(ranks)) for n in range(len(switches))]
        for _, switches in placed
    }
    return Order(tuple(sorted(placed, key=lambda pair: keys[pair[1]])), tuple(unknown))


def hostfile(hosts: Sequence[Host]) -> str:
    return "".join(" ".join([host.name, *host.options]) + "\n" for host in hosts)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("hosts", type=Path, metavar="HOST_LIST")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--topology", type=Path, metavar="FILE", help="by default, Slurm's topology.conf")
    source("--command", help="is given the hosts on standard input, and prints a topology")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for that command (60)")
    add("--names", type=Path, metavar="FILE", help="pairs addresses with names (/etc/hosts)")
    add("--output", type=Path, metavar="FILE", default=Path("hostfile.txt"))
    return parser.parse_args()


def _read(path: Path, fix: str = "check the path") -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(str(path), str(error.strerror), fix) from None


def _ask(command: str, hosts: Sequence[Host], timeout: float) -> str:
    names = "".join(f"{host.name}\n" for host in hosts).encode()
    fix = "run it by hand, with the hosts on its standard input"
    try:
        done = subprocess.run(
            shlex.split(command) or [""], input=names, stdout=subprocess.PIPE, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise InputError(command, f"no answer in {timeout:g} s", "raise --timeout") from None
    except (OSError, ValueError) as error:
        raise InputError(command, f"it did not start: {error}", fix) from None
    if done.returncode:
        raise InputError(command, f"it exited with status {done.returncode}", fix)
    return decode(done.stdout)


def _find_order(arguments: argparse.Namespace) -> Order:
    hosts = parse_hosts(_read(arguments.hosts), str(arguments.hosts))
    if arguments.command is not None:
        source, text = arguments.command, _ask(arguments.command, hosts, arguments.timeout)
    else:
        slurm = Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf")
        path = arguments.topology or slurm.parent / "topology.conf"
        source, text = str(path), _read(path, "give --topology FILE or --command COMMAND")
    names = arguments.names or Path("/etc/hosts")
    aliases = parse_aliases(_read(names)) if arguments.names or names.exists() else {}
    result = order(hosts, parse_topology(text, source), aliases)
    if not result.placed:
        fix = "if it has names where the list has addresses, give --names a file like /etc/hosts"
        raise InputError(source, f"it knows no host of {arguments.hosts}", fix)
    return result


def main() -> int:
    arguments = _parse_arguments()
    try:
        result = _find_order(arguments)
        arguments.output.write_text(hostfile(result.hosts), encoding="utf-8")
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"{arguments.output}: {error.strerror}\n  fix: change --output", file=sys.stderr)
        return 2
    for host, switches in result.placed:
        print(f"{host.name}  {' > '.join(switches)}")
    if result.unknown:
        names = ", ".join(host.name for host in result.unknown)
        print(f"not in the topology, so put last: {names}", file=sys.stderr)
    print(f"wrote {arguments.output}; the master is {result.hosts[0].name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
