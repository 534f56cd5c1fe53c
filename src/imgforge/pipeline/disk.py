"""Stops a build that cannot fit on the disk before it has downloaded anything."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from imgforge.engine.usage import usage, visible_root
from imgforge.lock.session import Session
from imgforge.model.errors import ServiceError
from imgforge.render.recipe import Recipe

SWITCH = "IMGFORGE_NO_DISK_CHECK"
# The engine copies a package with the context, and then installs it at about twice its size.
GROWTH = 3
_CACHE, _ENGINE = "the cache", "the engine"


@dataclass(frozen=True)
class Disk:
    device: int
    free: int  # with the blocks that are reserved for root, which an engine usually is

    @classmethod
    def under(cls, path: Path) -> "Disk | None":
        """None for a file system that does not say how large it is."""
        with suppress(OSError):
            existing = next(p for p in (path, *path.parents) if p.exists())
            status = os.statvfs(existing)
            if status.f_blocks:
                return cls(existing.stat().st_dev, status.f_bfree * status.f_frsize)
        return None


def require_room(recipe: Recipe, session: Session) -> None:
    """Refuses by the least that the build can need, and warns by what it is likely to need."""
    if os.environ.get(SWITCH, "0") not in ("", "0"):
        return
    download = _to_download(recipe, session)
    packages = sum(
        {a.sha256: a.size for a in (*recipe.lock.debs(), *recipe.lock.wheels())}.values()
    )
    places = {_CACHE: session.store.root}
    if root := visible_root(session.engine):
        places[_ENGINE] = root
    disks = {name: disk for name, path in places.items() if (disk := Disk.under(path))}
    least = {_CACHE: download, _ENGINE: 0}
    likely = {_CACHE: download, _ENGINE: GROWTH * packages}
    for device, free in {disk.device: disk.free for disk in disks.values()}.items():
        names = [name for name, disk in disks.items() if disk.device == device]
        if sum(likely[name] for name in names) <= free:
            continue
        if _ENGINE in names:
            held = _held(session, packages)
            least[_ENGINE] = max(0, packages - held)
            likely[_ENGINE] = GROWTH * max(least[_ENGINE], min(download, packages))
        where = " and ".join(f"{name} ({places[name]})" for name in names)
        if (needed := sum(least[name] for name in names)) > free:
            raise ServiceError(
                f"the build needs at least {decimal(needed)}, and {decimal(free)} is free",
                cause="\n".join(f"{n} needs {decimal(least[n])} in {places[n]}" for n in names),
                fix="run `imgforge prune`, or move IMGFORGE_CACHE or the engine's data to a larger "
                f"disk; {SWITCH}=1 skips this check",
            )
        if (needed := sum(likely[name] for name in names)) > free:
            session.progress.say(
                f"warning: the build may need {decimal(needed)} for {where}, and the disk has "
                f"{decimal(free)} free; `imgforge prune` makes room"
            )


def _to_download(recipe: Recipe, session: Session) -> int:
    if session.offline:
        return 0
    store, total = session.store, 0
    for sha256, size in {a.sha256: a.size for a in recipe.lock.artifacts()}.items():
        if not store.has(sha256):
            total += size
            with suppress(OSError):  # a download that will be resumed
                total -= min(size, (store.root / "partial" / sha256).stat().st_size)
    return total


def _held(session: Session, packages: int) -> int:
    """No engine says which steps it would reuse, so all that it holds may be this build's."""
    try:
        used = usage(session.engine)
    except ServiceError:  # Docker 20.10 measures for one client at a time
        return packages
    return used.layers + used.build_cache
