"""Tells imgforge what a smoke test saw. Outside one, nothing is written."""

import json
import os
from pathlib import Path


def report(**lists):
    """Adds to `losses`, `values`, `notes` or `skipped`. Several programs may report in turn."""
    if "IMGFORGE_RESULT" not in os.environ or os.environ.get("RANK", "0") != "0":
        return
    path = Path(os.environ["IMGFORGE_RESULT"])
    result = json.loads(path.read_text()) if path.exists() else {}
    for key, items in lists.items():
        result.setdefault(key, []).extend(items)
    path.write_text(json.dumps(result))


def value(name, expected, actual, tolerance=None):
    entry = {"name": name, "expected": expected, "actual": actual}
    return entry if tolerance is None else {**entry, "tolerance": tolerance}


def skip(name, reason):
    report(skipped=[{"name": name, "reason": reason}])
