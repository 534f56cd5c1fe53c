"""Runs the checks over an inventory and applies the waivers."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from imgforge.checks.catalogue import HOST, all_checks
from imgforge.checks.frame import Check, verdict
from imgforge.checks.results import tail
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory, MissingSection
from imgforge.model.report import Finding
from imgforge.model.spec import Waiver

LINE_LIMIT = 600
EVIDENCE_LIMIT = 40


def judge(
    inventory: Inventory, expectation: Expectation, checks: Iterable[Check] | None = None
) -> tuple[Finding, ...]:
    """Where the probe could not start, `probe.python` says so once for all who need it."""
    return tuple(
        waive(finding, expectation.waivers)
        for check in (all_checks() if checks is None else checks)
        if not inventory.no_probe or all(name.startswith(HOST) for name in check.needs)
        for finding in _findings(check, inventory, expectation)
    )


def waive(finding: Finding, waivers: Iterable[Waiver]) -> Finding:
    """An `error` cannot be waived: nobody knows what it would have found."""
    if finding.status not in ("fail", "warn"):
        return finding
    for waiver in waivers:
        subject = waiver.subject is None or fnmatchcase(finding.subject, waiver.subject)
        if subject and fnmatchcase(finding.id, waiver.check):
            evidence = (*finding.evidence, f"waived: {waiver.reason}")
            return replace(finding, status="waived", evidence=evidence)
    return finding


def _findings(check: Check, inventory: Inventory, expectation: Expectation) -> list[Finding]:
    found = []
    fix = "run again; if it recurs, report it to imgforge with this evidence"
    try:
        for finding in check.judge(inventory, expectation):
            found.append(finding)
    except MissingSection as error:
        summary = "the probe did not deliver what this check needs"
        found.append(verdict("error", summary, *tail(str(error)), fix=fix))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        found.append(verdict("error", "the check could not finish", cause, fix=fix))
    return [
        Finding(
            finding.id or check.id,
            finding.status,
            _bounded(finding.summary),
            tuple(map(_bounded, finding.evidence[:EVIDENCE_LIMIT])),
            _bounded(finding.fix),
            _bounded(finding.subject),
        )
        for finding in found
    ]


def _bounded(value: object) -> str:
    """The image chose this value: make it text that is short and can be encoded."""
    text = str(value).encode(errors="replace").decode()
    return text if len(text) <= LINE_LIMIT else f"{text[:LINE_LIMIT]}..."
