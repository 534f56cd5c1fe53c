"""Fills the cache with what a lock names, from wherever this machine gets such things."""

from collections.abc import Iterable, Sequence

from imgforge.cache.download import Wanted, fetch
from imgforge.lock.apt import deb_urls
from imgforge.lock.base import base_image
from imgforge.lock.files import file_url
from imgforge.lock.session import Session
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
        try:
            _download(debs, deb_urls(debs, lock.base, lock.platform, session), session)
        except GoneError as error:
            raise DroppedError(
                f"{spec.tag}: the mirror no longer has a locked Debian package",
                cause=error.message,
                fix=f"run `imgforge lock {spec.tag} --upgrade apt`",
            ) from error
    fetch_files(spec, lock.files, session)
    if wheels := _missing(lock.wheels(), session):
        target = Target(lock.python.version, lock.python.target)
        _download(wheels, wheel_urls(wheels, target, session, spec.indexes), session)


def fetch_files(spec: ImageSpec, files: Iterable[Artifact], session: Session) -> None:
    urls = {file: file_url(spec, file) for file in files}
    local = [file for file, url in urls.items() if url.startswith("file:")]
    wanted = local + _missing((file for file in urls if file not in local), session)
    _download(wanted, [(urls[file],) for file in wanted], session)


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
    wanted = [Wanted(a.file, u, a.sha256, a.size) for a, u in zip(artifacts, urls, strict=True)]
    fetch(session.store, wanted, session.progress)
