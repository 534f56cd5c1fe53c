"""A folder as a tar that is the same on every machine."""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from imgforge.cache.store import Blob, Store
from imgforge.cache.temporary import temporary_folder
from imgforge.model.generated import is_generated
from imgforge.model.hashing import hash_file, hash_value
from imgforge.model.spec import SourceBuild

_TIME = 946684800  # the year 2000: a wheel is a zip, which cannot hold 1970
_ANYWHERE = (".git", "__pycache__")
LEFT_BY_BUILDS = ("build", "dist", ".venv", ".imgforge")


def _entries(root: Path, folder: Path, local: bool) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        left_over = path.suffix == ".egg-info" or (folder == root and path.name in LEFT_BY_BUILDS)
        if path.name in _ANYWHERE or (local and (left_over or is_generated(path))):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _entries(root, path, local)


def _mode(path: Path) -> int:
    return 0o755 if path.lstat().st_mode & 0o100 else 0o644


def hash_local(source: Path) -> str:
    """Changes when the archive of this folder, or this file, would."""
    if source.is_file():
        return hash_file(source)
    return hash_value(
        [
            [
                str(p.relative_to(source)),
                _mode(p),
                os.readlink(p) if p.is_symlink() else hash_file(p),
            ]
            for p in _entries(source, source, local=True)
        ]
    )


def origin(build: SourceBuild) -> str:
    """Changes when the source has to be looked at again. A branch that moves does not count."""
    return hash_value([build.git, build.ref, build.path and hash_local(build.path)])[:16]


def store_folder(folder: Path, store: Store, *, local: bool) -> Blob:
    """`local` leaves out what building in a working copy leaves there."""
    with temporary_folder() as scratch:
        file = Path(scratch, "source.tar")
        with tarfile.open(file, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for path in _entries(folder, folder, local):
                member = tarfile.TarInfo(f"source/{path.relative_to(folder)}")
                member.mode, member.mtime = _mode(path), _TIME
                if path.is_symlink():
                    member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
                    archive.addfile(member)
                else:
                    member.size = path.stat().st_size
                    with path.open("rb") as content:
                        archive.addfile(member, content)
        return store.add_file(file)
