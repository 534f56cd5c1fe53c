"""Manifests and indexes, kept as the bytes that their digest covers."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from imgforge.model.errors import InputError, ServiceError
from imgforge.model.reference import DIGEST

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
DOCKER_LIST = "application/vnd.docker.distribution.manifest.list.v2+json"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
MEDIA_TYPES = (OCI_INDEX, OCI_MANIFEST, DOCKER_LIST, DOCKER_MANIFEST)

Descriptor = dict[str, Any]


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
            entries = [entry for entry in document["manifests"] or () if not _is_attestation(entry)]
            return cls(data, media_type, images=tuple((_platform(e), _digest(e)) for e in entries))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ServiceError(
                "the registry sent something that is not an OCI or Docker schema 2 manifest",
                cause=f"it has the type {media_type!r}",
            ) from error

    @classmethod
    def of(cls, media_type: str, **fields: object) -> "Manifest":
        """The same fields always give the same digest."""
        return cls.parse(
            encode({"schemaVersion": 2, "mediaType": media_type, **fields}), media_type
        )

    @property
    def digest(self) -> str:
        return digest_of(self.data)

    @property
    def document(self) -> dict[str, Any]:
        return dict(json.loads(self.data))

    @property
    def descriptor(self) -> Descriptor:
        return describe(self.media_type, self.data)

    @property
    def children(self) -> list[Descriptor]:
        """Every entry of an index, its attestations too."""
        return self._descriptors(self.document.get("manifests"))

    @property
    def layers(self) -> list[Descriptor]:
        return self._descriptors(self.document.get("layers"))

    @property
    def blobs(self) -> list[Descriptor]:
        return self._descriptors([self.document["config"]]) + self.layers if self.config else []

    @property
    def subject(self) -> str | None:
        subject = self.document.get("subject")
        return self._descriptors([subject])[0]["digest"] if subject else None

    def _descriptors(self, entries: Any) -> list[Descriptor]:
        try:
            if all(_digest(entry) and entry["size"] >= 0 for entry in entries or ()):
                return list(entries or ())
        except (ValueError, KeyError, TypeError):
            pass
        raise ServiceError(
            f"the manifest {self.digest} is malformed",
            cause="one of its entries lacks a size or a sha256 digest",
        )


def encode(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def describe(media_type: str, data: bytes) -> Descriptor:
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def index_of(images: Sequence[tuple[str, Manifest]]) -> Manifest:
    """One index over (platform, manifest), whatever their order. An index gives its entries."""
    platforms = [platform for platform, _ in images]
    entries: list[Descriptor] = []
    for platform, manifest in sorted(images, key=lambda image: image[0]):
        if platforms.count(platform) > 1:
            raise InputError(
                f"an index cannot hold two images for {platform}",
                fix="join only images that differ in platform",
            )
        parts = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
        entries += manifest.children or [{**manifest.descriptor, "platform": parts}]
    docker_only = {entry.get("mediaType") for entry in entries} == {DOCKER_MANIFEST}
    return Manifest.of(DOCKER_LIST if docker_only else OCI_INDEX, manifests=entries)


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
