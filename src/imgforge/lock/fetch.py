"""Fills the cache with what a lock names, from wherever this machine gets such things."""

from collections.abc import Iterable, Sequence

from imgforge.cache.download import Wanted, fetch, fetch_available
from imgforge.lock.apt import deb_urls
from imgforge.lock.base import base_image
from imgforge.lock.files import file_url
from imgforge.lock.session import Session
from imgforge.lock.settings import settings_path
from imgforge.lock.snapshots import recover
from imgforge.lock.sources import restore_snapshot
from imgforge.lock.upstreams import restore_upstream
from imgforge.lock.uv import Target
from imgforge.lock.wheels import wheel_urls
from imgforge.model.errors import GoneError, ServiceError
from imgforge.model.lock import Artifact, Lock
from imgforge.model.spec import ImageSpec


class DroppedError(GoneError):
    """The mirror has replaced a locked Debian package with a newer one, as mirrors do."""


def fetch_inputs(spec: ImageSpec, lock: Lock, session: Session) -> None:
    if lock.base.digest:
        base_image(lock.base, lock.platform, session)
    if debs := _missing(lock.debs(), session):
        _fetch_debs(spec, lock, debs, session)
    fetch_files(spec, lock.vendor_files(), session)
    for upstream in _missing(lock.upstreams(), session):
        restore_upstream(spec, upstream, session)
    sdists = []
    for build in lock.builds:
        fetch_inputs(spec, build.builder, session)
        local = build.archive.index == "path" and not session.store.has(build.archive.sha256)
        if local or (build.commits and _missing([build.archive], session)):
            restore_snapshot(spec, build, session)
        sdists.append(build.archive)
    if wheels := _missing([*lock.wheels(), *sdists], session):
        target = Target(lock.python.version, lock.python.target)
        _download(wheels, wheel_urls(wheels, target, session, spec.indexes), session)


def _fetch_debs(spec: ImageSpec, lock: Lock, debs: Sequence[Artifact], session: Session) -> None:
    urls = deb_urls(debs, lock.base, lock.platform, session)
    fetch_available(session.store, _wanted(debs, urls), session.progress)
    if lost := recover(_missing(debs, session), session):
        searched = bool(session.host.settings.snapshots)
        count = (
            "a locked Debian package" if len(lost) == 1 else f"{len(lost)} locked Debian packages"
        )
        raise DroppedError(
            f"{spec.tag}: the mirror no longer has {count}"
            + (", nor does a snapshot archive" if searched else ""),
            cause="\n".join(f"{deb.name} {deb.version} ({deb.file})" for deb in lost),
            fix=f"run `imgforge lock {spec.tag} --upgrade apt`; or, to keep these versions, add an "
            f"archive that has them to `snapshots` in {settings_path()}",
        )


def fetch_files(spec: ImageSpec, files: Iterable[Artifact], session: Session) -> None:
    urls = {file: file_url(spec, file) for file in files}
    local = [file for file, url in urls.items() if url.startswith("file:")]
    wanted = local + _missing((file for file in urls if file not in local), session)
    _download(wanted, [(session.host.file_mirror(urls[file]),) for file in wanted], session)


def _missing(artifacts: Iterable[Artifact], session: Session) -> list[Artifact]:
    missing = [artifact for artifact in artifacts if not session.store.has(artifact.sha256)]
    if missing and session.offline:
        raise ServiceError(
            f"the cache lacks {len(missing)} of the locked files",
            cause="\n".join(artifact.file for artifact in missing[:10]),
            fix="run once without --offline",
        )
    return missing


def _download(
    artifacts: Sequence[Artifact], urls: Sequence[tuple[str, ...]], session: Session
) -> None:
    fetch(session.store, _wanted(artifacts, urls), session.progress)


def _wanted(artifacts: Sequence[Artifact], urls: Sequence[tuple[str, ...]]) -> list[Wanted]:
    return [Wanted(a.file, u, a.sha256, a.size) for a, u in zip(artifacts, urls, strict=True)]
