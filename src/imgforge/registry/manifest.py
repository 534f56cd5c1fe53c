"""Manifests and indexes, kept as the bytes that their digest covers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imgforge.model.errors import ServiceError
from imgforge.model.reference import DIGEST

MEDIA_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@dataclass(frozen=True)
class Manifest:
    """`config` is set for an image. `images`, as (platform, digest), is set for an index."""

    data: bytes
    media_type: str
    config: str | None = None
    images: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, data: bytes, media_type: str) -> "Manifest":
        try:
            document = json.loads(data)
            media_type = document.get("mediaType") or media_type
            if "manifests" not in document:
                return cls(data, media_type, config=_digest(document["config"]))
            entries = [entry for entry in document["manifests"] if not _is_attestation(entry)]
            return cls(data, media_type, images=tuple((_platform(e), _digest(e)) for e in entries))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ServiceError(
                "the registry sent something that is not an OCI or Docker schema 2 manifest",
                cause=f"it has the type {media_type!r}",
            ) from error

    @property
    def digest(self) -> str:
        return digest_of(self.data)


def _digest(descriptor: Mapping[str, Any]) -> str:
    if not DIGEST.fullmatch(descriptor["digest"]):
        raise ValueError("not a digest")
    return str(descriptor["digest"])


def _platform(entry: Mapping[str, Any]) -> str:
    platform = entry.get("platform") or {}
    return f"{platform.get('os', '')}/{platform.get('architecture', '')}"


def _is_attestation(entry: Mapping[str, Any]) -> bool:
    kind = (entry.get("annotations") or {}).get("vnd.docker.reference.type")
    return kind == "attestation-manifest" or _platform(entry) == "unknown/unknown"
