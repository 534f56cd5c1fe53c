"""Uploads an image, confirms it with the registry, and only then moves its tag."""

from contextlib import suppress

from imgforge.engine.client import Engine, ImageInfo
from imgforge.model.errors import ServiceError
from imgforge.model.progress import SILENT, Progress
from imgforge.model.reference import Reference
from imgforge.model.report import Report
from imgforge.publish.gate import admit
from imgforge.publish.names import fingerprint_tag, parse_repository
from imgforge.registry.client import Registry
from imgforge.registry.credentials import Login
from imgforge.registry.manifest import Manifest


def publish(
    engine: Engine,
    report: Report,
    *,
    basis: str,
    image: str,
    repository: str,
    fingerprint: str,
    progress: Progress = SILENT,
) -> Reference:
    """Returns the `repository@sha256:…` to pin."""
    home = parse_repository(repository)
    moving = home.with_tag(report.tag)
    fixed = home.with_tag(fingerprint_tag(report.tag, fingerprint))
    info = admit(engine, report, basis=basis, image=image)

    with Registry(home.host) as registry:

        def is_ours(manifest: Manifest) -> bool:
            return registry.configs(home, manifest) == (report.image,)

        target, manifest = fixed, registry.manifest(fixed)
        if manifest and not is_ours(manifest):
            progress.say(
                f"{fixed} holds another build of the same inputs and stays as it is; "
                f"this one is published as {moving} alone"
            )
            target, manifest = moving, registry.manifest(moving)

        if manifest and is_ours(manifest):
            progress.say(f"{target} already holds this image")
        else:
            digest = _upload(engine, info, target, registry.login, progress)
            manifest = registry.manifest(home.with_digest(digest))
            if manifest is None or not is_ours(manifest):
                raise ServiceError(
                    f"{target} is not the image that passed",
                    cause=f"the engine pushed {digest}, and the registry has no manifest of "
                    f"that digest with the config {report.image}",
                    fix="do not use that tag; see whether another push ran at the same time",
                )

        if registry.digest(moving) != manifest.digest:
            registry.put_manifest(moving, manifest)
            if (found := registry.digest(moving)) != manifest.digest:
                raise ServiceError(
                    f"{moving} did not move to the image that passed",
                    cause=f"it points at {found or 'nothing'}, not at {manifest.digest}",
                    fix="see whether another push ran at the same time, then push again",
                )
    return home.with_digest(manifest.digest)


def _upload(
    engine: Engine, info: ImageInfo, name: Reference, login: Login | None, progress: Progress
) -> str:
    """The engine pushes only by name, so the image borrows that name for the time."""
    owner = engine.inspect(str(name))
    engine.tag(info.id, name)
    try:
        return engine.push(name, progress, auth=login.for_engine() if login else {})
    finally:
        with suppress(ServiceError):  # a name left behind must not hide how the push went
            if owner:
                engine.tag(owner.id, name)
            else:
                engine.remove(str(name))
