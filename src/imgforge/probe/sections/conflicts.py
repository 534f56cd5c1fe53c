"""Whether the distributions whose requirements are not met still import.

The host decides what is a conflict. This only picks whom to try, with the image's own parser.
"""

from __future__ import annotations

import importlib
from contextlib import suppress
from typing import Any

from .. import child
from ..distributions import canonical, installed
from .imports import attempt_all, modules

MOST = 24


def gather(request: dict[str, Any]) -> dict[str, Any]:
    unmet = child.call(find_unmet).get("value", {}) if request.get("try_conflicts") else {}
    present = installed()
    wanted = {name for names in unmet.values() for name in names} & present.keys()
    return {
        "imports": attempt_all(sorted(unmet)[:MOST], request),
        "modules": {name: modules(name, present[name]) for name in wanted},
    }


def find_unmet() -> dict[str, list[str]]:
    """By distribution, the names that it wants otherwise."""
    try:
        parser = importlib.import_module("pip._vendor.packaging.requirements")
    except ImportError:
        parser = importlib.import_module("packaging.requirements")
    present = installed()
    versions = {name: found.version for name, found in present.items()}
    unmet: dict[str, list[str]] = {}
    for name, distribution in present.items():
        for line in distribution.requires or ():
            with suppress(ValueError):
                needed = parser.Requirement(line)
                if needed.marker and not needed.marker.evaluate({"extra": ""}):
                    continue
                version = versions.get(canonical(needed.name))
                if version is None or not needed.specifier.contains(version, prereleases=True):
                    unmet.setdefault(name, []).append(canonical(needed.name))
    return unmet
