"""A node's findings, and their layout where the rest of imgforge is absent."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Mapping, Sequence

_ORDER = ("pass", "warn", "fail", "error", "skip")


@dataclass(frozen=True)
class Verdict:
    status: str
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""


def passed(verdicts: Mapping[str, Verdict]) -> bool:
    return not any(each.status in ("fail", "error") for each in verdicts.values())


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def layout(host: str, cluster: str | None, verdicts: Mapping[str, Verdict]) -> str:
    lines = [f"{host} for {cluster}" if cluster else host]
    wide, wider = max(len(each.status) for each in verdicts.values()), max(map(len, verdicts))
    for name, each in verdicts.items():
        lines.append(f"{each.status.upper():{wide}} {name:{wider}}  {each.summary}")
        if each.status not in ("pass", "skip"):
            lines += [f"  {line}" for line in (*each.evidence, f"fix: {each.fix}")]
    counts = Counter(each.status for each in verdicts.values())
    tally = ", ".join(f"{counts[status]} {status}" for status in _ORDER if counts[status])
    lines.append(f"{host} {'passed' if passed(verdicts) else 'failed'}: {tally}")
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)
