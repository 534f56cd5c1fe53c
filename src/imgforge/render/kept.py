"""The files that stay in a context folder between builds, and whether each is still the same."""

import json
import os
import shutil
from pathlib import Path

from imgforge.cache.atomic import write_atomically


def stamp(path: Path) -> list[int] | None:
    """Any write moves the change time, which no program can put back."""
    try:
        found = path.stat()
    except OSError:
        return None
    return [found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns]


class Kept:
    """The caller holds the folder's lock. A `state` is any JSON value that vouches for a file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._notes = folder, folder.with_suffix(".json")
        try:
            self._before = dict(json.loads(self._notes.read_bytes()))
        except (OSError, ValueError, TypeError):
            self._before = {}
        self._now: dict[str, object] = {}

    def holds(self, name: str, state: object) -> bool:
        return bool(self._before.get(name) == state)

    def keep(self, name: str, state: object) -> None:
        self._now[name] = state

    def clear(self, wanted: set[str]) -> None:
        """Before a build: leaves only the kept files that it wants."""
        _sweep(self._folder, "", wanted & self._before.keys())

    def close(self) -> None:
        """After a build: leaves only the files that it kept."""
        _sweep(self._folder, "", set(self._now))
        if self._now:
            write_atomically(self._notes, json.dumps(self._now))
        else:
            self._notes.unlink(missing_ok=True)


def _sweep(folder: Path, prefix: str, names: set[str]) -> None:
    if not folder.is_dir() or not any(name.startswith(prefix) for name in names):
        shutil.rmtree(folder, ignore_errors=True)
        return
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _sweep(Path(entry), f"{prefix}{entry.name}/", names)
        elif prefix + entry.name not in names:
            os.unlink(entry)
