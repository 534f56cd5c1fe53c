"""The result of verifying one image."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "warn", "fail", "waived", "skip", "error"]
BLOCKING: tuple[Status, ...] = ("fail", "error")


@dataclass(frozen=True)
class Finding:
    """One check's verdict: the consequence, what was seen, and what to do."""

    id: str
    status: Status
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
    subject: str = ""  # the package, library or variable that a waiver can name


@dataclass(frozen=True)
class Report:
    """Bound to one image, and through `basis` to one set of checks, profile and waivers."""

    tag: str
    image: str  # the config digest
    cluster: str | None
    checks: tuple[Finding, ...]
    basis: str = ""

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not any(c.status in BLOCKING for c in self.checks)
