"""The reports that are attached to an image, and which of them still count."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal

from imgforge.model.errors import InputError
from imgforge.model.reference import Reference
from imgforge.model.report import Report
from imgforge.publish import kinds
from imgforge.registry.client import Registry
from imgforge.registry.manifest import Manifest
from imgforge.registry.referrers import Attachment, attach_all, read, referrers
from imgforge.report import json_format

Origin = Literal["matrix", "image"]  # `verify --image` knows no pins, workloads or waivers
CREATED, _ORIGIN = "org.opencontainers.image.created", "dev.imgforge.report.origin"


@dataclass(frozen=True)
class Attached:
    report: Report
    origin: str
    created: str
    name: Reference  # of the attachment itself

    def covers(self, other: "Attached") -> bool:
        """Whether this run checked all that the other did."""
        return (
            self.report.cluster == other.report.cluster
            and self.report.used_gpus >= other.report.used_gpus
            and self.origin in ("matrix", other.origin)
        )


def now() -> str:
    """For CREATED. Later times sort later as text."""
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def attached_reports(registry: Registry, pinned: Reference, manifest: Manifest) -> list[Attached]:
    """Newest first. One that is unreadable, or is about another image, shows nothing."""
    images = registry.configs(pinned, manifest)
    found = []
    for referrer in referrers(registry, pinned, kinds.REPORT):
        try:
            report = json_format.parse(json.loads(read(registry, pinned, referrer)))
        except (ValueError, RecursionError, InputError):
            continue
        if images == (report.image,) and report.basis:
            origin, created = (referrer.annotations.get(key, "") for key in (_ORIGIN, CREATED))
            found.append(Attached(report, origin, created, pinned.with_digest(referrer.digest)))
    return sorted(found, key=lambda each: (each.created, not each.report.passed), reverse=True)


def standing(reports: Iterable[Attached]) -> list[Attached]:
    """Those that no newer one covers. `reports` are newest first."""
    kept: list[Attached] = []
    for each in reports:
        if not any(newer.covers(each) for newer in kept):
            kept.append(each)
    return kept


def attach_report(
    registry: Registry,
    pinned: Reference,
    manifest: Manifest,
    report: Report,
    origin: Origin,
    evidence: Sequence[Attachment] = (),
    known: Sequence[Attached] | None = None,
) -> Reference:
    """Returns the attachment's name. A report that already stands is not attached again.

    `evidence` is attached before it. `known` are the image's reports, if they have just been read.
    """
    for each in standing(attached_reports(registry, pinned, manifest) if known is None else known):
        if (each.report, each.origin) == (report, origin):
            attach_all(registry, pinned, manifest, evidence)
            return each.name
    data = json.dumps(json_format.dump(report)).encode()
    attachment = Attachment(kinds.REPORT, data, {CREATED: now(), _ORIGIN: origin})
    return pinned.with_digest(attach_all(registry, pinned, manifest, [*evidence, attachment])[-1])
