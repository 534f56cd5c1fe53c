"""The folders that images are built from.

BuildKit keeps a copy of each folder that it has seen, and is sent only the files whose size or time
differs. So cells with the same large inputs take turns in one folder, and those inputs stay in it.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from imgforge.cache.store import Store
from imgforge.model.hashing import hash_value
from imgforge.model.lock import Lock
from imgforge.model.progress import Progress
from imgforge.pipeline.turns import turn
from imgforge.render.kept import Kept, stamp
from imgforge.render.packages import wheel_layers

MOST_KEPT = 8


@contextmanager
def context_folder(
    tag: str, lock: Lock, store: Store, progress: Progress
) -> Iterator[tuple[Path, Kept | None]]:
    """In the cache, for hard links. An image with nothing large has its own, and keeps nothing."""
    layers = wheel_layers(lock.python.wheels)
    large = [*lock.apt.steps.get("base", ()), *layers.get("cuda", ()), *layers.get("torch", ())]
    key = [lock.base.digest, *(file.sha256 for file in large)] if large else tag
    folder = store.root / "contexts" / hash_value(key)[:16]
    with store.writing():
        folder.parent.mkdir(parents=True, exist_ok=True)
    waiting = f"{tag}: waiting for another build, whose layers it shares"
    with turn(folder.with_suffix(".lock"), waiting, progress):
        kept = Kept(folder)
        if not large:
            kept.clear(set())  # a killed run's
        try:
            yield folder, kept if large else None
        finally:
            with suppress(OSError):  # the next build clears it
                kept.close()
                _drop_oldest(folder.parent)


def _drop_oldest(contexts: Path) -> None:
    used = {notes: found[2] for notes in contexts.glob("*.json") if (found := stamp(notes))}
    for notes in sorted(used, key=used.__getitem__)[:-MOST_KEPT]:
        with suppress(Timeout), FileLock(notes.with_suffix(".lock"), blocking=False):
            shutil.rmtree(notes.with_suffix(""), ignore_errors=True)
            notes.unlink(missing_ok=True)
