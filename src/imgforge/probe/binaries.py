"""The compiled files in the interpreter's site folders, and who installed each."""

from __future__ import annotations

import csv
import functools
import os
import re
import sys
import threading
from typing import NamedTuple

from .distributions import installed

LIBRARY_NAME = re.compile(r"\.so(\.\d\w*)*$")
_lock = threading.Lock()


class SharedObject(NamedTuple):
    path: str  # the real one
    relative: str  # to its site folder, such as "torch/lib/libc10.so"
    distribution: str | None  # canonical name


def shared_objects() -> tuple[SharedObject, ...]:
    """Each file once, chosen by its name alone: `Elf` may still refuse it."""
    with _lock:
        return _shared_objects()


def site_folders() -> list[str]:
    """The folders on the import path, less the standard library and the probe's own."""
    library = os.path.realpath(os.path.dirname(os.__file__))
    own = os.path.realpath(os.path.dirname(os.path.dirname(__file__)))
    folders = dict.fromkeys(os.path.realpath(entry) for entry in sys.path if entry)
    excluded = (library, f"{library}/lib-dynload", own, "/")
    return [folder for folder in folders if folder not in excluded and os.path.isdir(folder)]


@functools.lru_cache(maxsize=None)
def _shared_objects() -> tuple[SharedObject, ...]:
    owners = _owners()
    sites = site_folders()
    found: dict[str, SharedObject] = {}
    for site in sites:
        for folder, children, names in os.walk(site):
            children[:] = sorted(
                child
                for child in children
                if child not in ("__pycache__", ".git") and f"{folder}/{child}" not in sites
            )
            for name in sorted(filter(LIBRARY_NAME.search, names)):
                path = os.path.realpath(f"{folder}/{name}")
                relative = os.path.relpath(f"{folder}/{name}", site)
                is_better = path not in found or path == f"{folder}/{name}"
                if is_better and os.path.isfile(path):
                    found[path] = SharedObject(path, relative, owners.get(path))
    return tuple(found.values())


def _owners() -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, distribution in installed().items():
        try:
            lines = (distribution.read_text("RECORD") or "").splitlines()
            files = [row[0] for row in csv.reader(line for line in lines if ".so" in line)]
            for file in filter(LIBRARY_NAME.search, files):
                owners.setdefault(os.path.realpath(str(distribution.locate_file(file))), name)
        except (OSError, ValueError, csv.Error):
            continue
    return owners
