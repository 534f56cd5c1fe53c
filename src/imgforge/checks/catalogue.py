"""Every check that a module under `subjects/` declares."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from typing import Any

from imgforge.checks import subjects
from imgforge.checks.frame import Check
from imgforge.model.expectation import Expectation


@cache
def all_checks() -> tuple[Check, ...]:
    """By module name, and within a module in the order of declaration."""
    found: dict[str, Check] = {}
    for entry in pkgutil.iter_modules(subjects.__path__):
        module = importlib.import_module(f"{subjects.__name__}.{entry.name}")
        for value in vars(module).values():
            if isinstance(value, Check) and found.setdefault(value.id, value) is not value:
                raise ValueError(f"two checks are called {value.id}")
    return tuple(found.values())


def probe_request(
    expectation: Expectation, checks: Iterable[Check] | None = None
) -> dict[str, Any]:
    """What the probe must gather for these checks; by default, for all."""
    request: dict[str, Any] = {}
    sections: set[str] = set()
    for check in all_checks() if checks is None else checks:
        sections.update(check.needs)
        request.update(check.asks(expectation) if check.asks else {})
    return {**request, "sections": sorted(sections)}
