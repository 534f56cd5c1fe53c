"""From uv's answer to locked wheels, and from locked wheels back to addresses."""

from collections.abc import Iterable, Sequence

from imgforge.cache.download import Wanted, fetch
from imgforge.lock.session import Session
from imgforge.lock.uv import NoSolution, Question, Resolved, Target, solve
from imgforge.model.errors import GoneError, InputError
from imgforge.model.lock import Artifact

DEFAULT_INDEX = "default"


def lock_wheels(packages: Iterable[Resolved], session: Session) -> tuple[Artifact, ...]:
    """Downloads only the files whose index gives no size or no hash."""
    best = {}
    for package in packages:
        if not package.candidates:
            raise InputError(f"{package.name} {package.version} has no wheel for this image")
        best[package] = package.candidates[0]
    unknown = [file for file in best.values() if not (file.size and file.sha256)]
    wanted = [Wanted(file.file, (file.url,), file.sha256, file.size) for file in unknown]
    blobs = dict(zip(unknown, fetch(session.store, wanted, session.progress), strict=True))
    locked = []
    for package, file in best.items():
        known = blobs.get(file, file)
        size, sha256 = known.size or 0, known.sha256 or ""
        locked.append(
            Artifact(package.name, package.version, file.file, size, sha256, DEFAULT_INDEX)
        )
    return tuple(sorted(locked, key=lambda wheel: wheel.name))


def wheel_urls(
    wheels: Sequence[Artifact], target: Target, session: Session
) -> list[tuple[str, ...]]:
    """Where this machine's index keeps each file."""
    urls: dict[str, str] = {}
    remaining = list(wheels)
    while remaining:  # one question cannot hold two versions of a package
        batch = {wheel.name: wheel for wheel in remaining}.values()
        remaining = [wheel for wheel in remaining if wheel not in batch]
        question = Question([f"{w.name}==={w.version}" for w in batch], dependencies=False)
        try:
            found = solve(question, target, session.host)
        except NoSolution as error:
            raise GoneError(
                "the Python index does not have a locked package",
                cause=str(error),
                fix="use an index that has it, or run `imgforge lock --upgrade PACKAGE`",
            ) from None
        urls |= {file.file: file.url for package in found.values() for file in package.candidates}
    for wheel in wheels:
        if wheel.file not in urls:
            raise GoneError(
                f"the Python index does not have {wheel.file}",
                fix=f"use an index that has it, or run `imgforge lock --upgrade {wheel.name}`",
            )
    return [(urls[wheel.file],) for wheel in wheels]
