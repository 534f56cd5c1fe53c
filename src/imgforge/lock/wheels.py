"""From uv's answer to locked files, and from locked files back to addresses."""

from collections.abc import Iterable, Mapping, Sequence

from imgforge.cache.download import Wanted, fetch
from imgforge.lock.indexes import DEFAULT_INDEX
from imgforge.lock.session import Session
from imgforge.lock.uv import Candidate, NoSolution, Question, Resolved, Target, solve
from imgforge.model.errors import GoneError, InputError
from imgforge.model.lock import Artifact
from imgforge.model.spec import Index


def lock_wheels(packages: Iterable[Resolved], session: Session) -> tuple[Artifact, ...]:
    best = {}
    for package in packages:
        if not package.candidates:
            raise InputError(f"{package.name} {package.version} has no wheel for this image")
        best[package] = package.candidates[0]
    return tuple(sorted(_lock(best, session), key=lambda wheel: wheel.name))


def lock_sdist(package: Resolved, session: Session) -> Artifact:
    if package.sdist is None:
        raise InputError(
            f"{package.name} {package.version} has no source distribution",
            fix="build it from its repository, with `git` and `ref`",
        )
    return _lock({package: package.sdist}, session)[0]


def _lock(files: Mapping[Resolved, Candidate], session: Session) -> list[Artifact]:
    """Downloads only the files whose index gives no size or no hash."""
    unknown = [file for file in files.values() if not (file.size and file.sha256)]
    wanted = [Wanted(file.file, (file.url,), file.sha256, file.size) for file in unknown]
    blobs = dict(zip(unknown, fetch(session.store, wanted, session.progress), strict=True))
    locked = []
    for package, file in files.items():
        known = blobs.get(file, file)
        size, sha256 = known.size or 0, known.sha256 or ""
        locked.append(
            Artifact(package.name, package.version, file.file, size, sha256, package.index)
        )
    return locked


def wheel_urls(
    files: Sequence[Artifact], target: Target, session: Session, indexes: Sequence[Index] = ()
) -> list[tuple[str, ...]]:
    """Where this machine keeps each wheel or source distribution: on the index that was locked."""
    known = {index.name: index for index in indexes}
    urls: dict[Artifact, str] = {}
    remaining = list(files)
    while remaining:  # one question holds one index, one kind of file and one version of a package
        kind = _kind(remaining[0])
        batch = list({file.name: file for file in remaining if _kind(file) == kind}.values())
        remaining = [file for file in remaining if file not in batch]
        urls |= _locate(batch, known.get(batch[0].index), target, session)
    return [(urls[file],) for file in files]


def _kind(file: Artifact) -> tuple[str, bool]:
    return file.index, file.file.endswith(".whl")


def _locate(
    files: Sequence[Artifact], stated: Index | None, target: Target, session: Session
) -> dict[Artifact, str]:
    index, wheels = _kind(files[0])
    names = tuple(file.name for file in files)
    private = index != DEFAULT_INDEX
    title = f"the index {index}" if private else "the Python index"
    question = Question(
        [f"{file.name}==={file.version}" for file in files],
        dependencies=False,
        sdists=() if wheels else names,
        indexes=[Index(index, names, stated.url if stated else None)] if private else (),
    )
    try:
        found = solve(question, target, session.host).values()
    except NoSolution as error:
        raise GoneError(
            f"{title} does not have a locked package",
            cause=str(error),
            fix="use an index that has it, or run `imgforge lock --upgrade PACKAGE`",
        ) from None
    urls = {c.file: c.url for package in found for c in (*package.candidates, package.sdist) if c}
    for file in files:
        if file.file not in urls:
            raise GoneError(
                f"{title} does not have {file.file}",
                fix=f"use an index that has it, or run `imgforge lock --upgrade {file.name}`",
            )
    return {file: urls[file.file] for file in files}
