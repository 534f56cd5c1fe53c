"""Finds the cluster profile that `--cluster` names."""

import difflib
from pathlib import Path

from imgforge.matrix import builtin_clusters, load
from imgforge.model.errors import InputError
from imgforge.model.spec import Cluster


def profile(file: Path, name: str) -> Cluster:
    """A built-in one needs no matrix."""
    known = builtin_clusters()
    if name not in known and file.exists():
        known = load(file).clusters
    if name not in known:
        near = difflib.get_close_matches(name, known, 1) or sorted(known)
        raise InputError(
            f"there is no cluster named {name!r}",
            fix=f"use {', '.join(near)}, or describe it under `clusters` in {file}",
        )
    return known[name]
