"""Reads nccl-tests' table, from the releases of 2019 on. Its header says where each column is."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from imgforge.model.fabric import Point

_NAME = re.compile(r"# (?:Collective test starting: (\w+?)(?:_perf)?|(\w+) through torch .*)$")
_RANK = re.compile(r"#\s+Rank\s+\d+ .*?Pid\s+\d+ on\s+(\S+) device")
_WRONG = re.compile(r"# Out of bounds values\s*: (\d{1,20})")
_LOGGED = re.compile(r"(?<![\w.-])([\w.-]+):\d+:\d+ \[\d+\] (\S+ )?NCCL (INFO|WARN) ")
_MPI_TAG = re.compile(r"^(\[\d+,\d+\]<std(out|err)>:|\s*\d+: )")  # mpirun's and srun's labels


@dataclass
class Table:
    operation: str = ""  # empty if neither its name nor its rows tell
    ranks: list[str] = field(default_factory=list)  # the host of each
    points: list[Point] = field(default_factory=list)
    checked: bool = False
    wrong: int = 0
    complete: bool = False


def read_tables(text: str) -> list[Table]:
    tables, columns, row = [Table()], list[str](), list[str]()
    for labelled in text.splitlines():
        line, table = _MPI_TAG.sub("", labelled).strip(), tables[-1]
        named = _NAME.match(line)
        if (named or line.startswith("# Using devices")) and (table.ranks or table.points):
            tables.append(table := Table())
        if named:
            table.operation = named[1] or named[2]
        elif found := _RANK.match(line):
            table.ranks.append(found[1].partition(".")[0])
        elif found := _WRONG.match(line):
            table.wrong, table.complete = max(table.wrong, int(found[1])), True
        elif line.startswith("#"):
            if "busbw" in line:
                columns, row = [name for name in line[1:].split() if name != "timestamp"], []
        elif columns:
            row = _continued(row, split_log(line, table.ranks)[0])
            if _add(table, columns, row):
                row = []
    return [table for table in tables if table.ranks or table.points]


def split_log(line: str, hosts: Iterable[str]) -> tuple[str, str]:
    """What stands before a line of NCCL's log, with no space between, and the host that logged."""
    logged = _LOGGED.search(line)
    if not logged:
        return line, ""
    host = max(filter(logged[1].endswith, hosts), key=len, default=logged[1])
    return line[: logged.end(1) - len(host)], host.partition(".")[0]


def _continued(row: list[str], line: str) -> list[str]:
    """A row is printed in pieces, and a line of NCCL's log can land between them."""
    return line.split() if re.match(r"\d+\s+\d+\s+[a-z]", line) else row and row + line.split()


def _add(table: Table, columns: list[str], row: list[str]) -> bool:
    """Keeps the slower of out-of-place and in-place."""
    if "redop" in columns and len(row) == len(columns) - 1 and row[3][:1].isdigit():
        row = [*row[:3], "none", *row[3:]]  # old releases leave it blank for an all-to-all
    if len(row) < len(columns):
        return False
    halves = [index for index, name in enumerate(columns) if name == "busbw"]
    try:
        rate, time = min((float(row[at]), float(row[at - 2])) for at in halves)
        wrong = [float(row[at + 1]) for at in halves if row[at + 1] != "N/A"]
        size = int(row[0])
        operation = table.operation or _guess(dict(zip(columns, row, strict=False)), table)
    except (ValueError, LookupError, OverflowError):
        return False
    if not all(map(math.isfinite, (rate, time))):
        return False
    table.points.append(Point(size, time, rate))
    table.checked |= bool(wrong)
    if "#wrong" in columns:  # the older `error` is a rounding error, and the footer judges it
        table.wrong += sum(int(count) for count in wrong if math.isfinite(count))
    table.operation = operation
    return True


def _guess(cells: dict[str, str], table: Table) -> str:
    """Before 2.16.7 no line names the test. Only an all-reduce's bus carries the data twice."""
    ranks, algorithm = len(table.ranks), float(cells["algbw"])
    if cells.get("root", "-1") != "-1" or ranks < 2 or algorithm < 0.1:
        return ""
    trips = round(float(cells["busbw"]) / algorithm * ranks / (ranks - 1))
    if cells.get("redop") == "none":  # an all-gather looks the same, but has in-place values
        return "alltoall" if cells.get("#wrong", "N/A") == "N/A" else ""
    return "all_reduce" if trips == 2 else ""
