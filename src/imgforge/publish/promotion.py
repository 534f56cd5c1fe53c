"""Copies an image that passed, with its evidence, to another repository."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from imgforge.model.errors import ImageError
from imgforge.model.lock import FINGERPRINT_LABEL
from imgforge.model.progress import SILENT, Progress
from imgforge.model.reference import DIGEST, TAG, Reference
from imgforge.model.report import BLOCKING, Report
from imgforge.publish.reports import Attached, standing
from imgforge.publish.repository import Held, Repository
from imgforge.publish.signing import verify_signature
from imgforge.publish.viewing import images_of
from imgforge.registry.client import Registry
from imgforge.registry.copying import copy


@dataclass(frozen=True)
class Demands:
    checks: Sequence[str] = ()  # globs: for each, some check must have run and not failed
    cluster: str | None = None  # count only the reports for this profile
    key: str | None = None  # the image and each passing report must be signed with it


def promote(
    source: Reference, target: Reference, demands: Demands, progress: Progress = SILENT
) -> Reference:
    """The source's name is read once, so it may move meanwhile. The target's tag moves last."""
    with Registry(source.host) as origin, Registry(target.host) as destination:
        manifest, images = images_of(origin, source)
        reports = [admitted(image, demands) for image in images]
        copy(origin, source.with_digest(manifest.digest), destination, target, progress)
        repository = Repository(destination, target, progress=progress)
        for image, [report, *_] in zip(images, reports, strict=True):
            fingerprint = image.labels.get(FINGERPRINT_LABEL, "")
            if DIGEST.fullmatch(f"sha256:{fingerprint}") and TAG.fullmatch(report.tag):
                repository.claim(report.tag, fingerprint, image.manifest)
        if tag := target.tag or source.tag:
            repository.move(tag, manifest)
    return target.with_digest(manifest.digest)


def admitted(image: Held, demands: Demands) -> list[Report]:
    """The passing reports that stand, those of the matrix first."""

    def refuse(cause: str, fix: str) -> ImageError:
        return ImageError(f"{image.pinned} was not promoted", cause=cause, fix=fix)

    if demands.key:
        verify_signature(image.pinned, demands.key)
    counted = standing(
        each
        for each in image.reports
        if demands.cluster in (None, each.report.cluster)
        if not each.report.passed or _is_trusted(each, demands.key)
    )
    reports = [each.report for each in sorted(counted, key=lambda each: each.origin != "matrix")]
    again = f"run `imgforge verify --image {image.pinned} --attach`"
    if not reports:
        signed = " signed" if demands.key else ""
        cluster = f" for {demands.cluster}" if demands.cluster else ""
        raise refuse(f"no{signed} report{cluster} is attached to it", again)
    checks = [check for report in reports for check in report.checks]
    if not all(report.passed for report in reports):
        failures = [f"{c.id}: {c.summary}" for c in checks if c.status in BLOCKING]
        raise refuse("\n".join(failures), "correct what its report shows, and publish again")
    shown = [check.id for check in checks if check.status in ("pass", "warn")]
    for pattern in demands.checks:
        if not any(fnmatchcase(id, pattern) for id in shown):
            raise refuse(f"no report shows that {pattern} ran", f"{again} where that check can run")
    return reports


def _is_trusted(attached: Attached, key: str | None) -> bool:
    try:
        if key:
            verify_signature(attached.name, key)
    except ImageError:
        return False
    return True
