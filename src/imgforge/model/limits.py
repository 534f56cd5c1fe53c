"""Limits that packages have and their metadata omits."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class Limit:
    id: str
    package: str  # canonical name
    versions: str  # a specifier; empty for every version
    reason: str
    needs: tuple[str, ...] = ()  # requirements
    apt: tuple[str, ...] = ()  # Debian packages

    def covers(self, version: str) -> bool:
        return satisfies(version, SpecifierSet(self.versions))


@cache
def known_limits() -> tuple[Limit, ...]:
    rows = yaml.safe_load((Path(__file__).parent / "data/limits.yaml").read_text(encoding="utf-8"))
    return tuple(
        Limit(**{**row, "needs": tuple(row.get("needs", ())), "apt": tuple(row.get("apt", ()))})
        for row in rows
    )


def satisfies(version: str, specifier: SpecifierSet) -> bool:
    """A vendor's snapshot, such as NGC's torch 2.3.0a0+40ec155e58, also counts as its release."""
    if not specifier:
        return True
    try:
        parsed = Version(version)
    except InvalidVersion:
        return False
    snapshot = parsed.pre == ("a", 0) or (parsed.is_prerelease and parsed.local is not None)
    forms = [parsed, Version(parsed.base_version)] if snapshot else [parsed]
    return any(specifier.contains(form, prereleases=True) for form in forms)
