"""Finds what a name in a registry stands for."""

from imgforge.model.errors import InputError, ServiceError
from imgforge.model.reference import Reference
from imgforge.publish.repository import Held, look_at
from imgforge.registry.client import Registry
from imgforge.registry.manifest import Manifest


def images_of(registry: Registry, name: Reference) -> tuple[Manifest, list[Held]]:
    """The manifest, and its image or each image of its index."""
    manifest = registry.manifest(name)
    if manifest is None:
        raise InputError(f"the registry has no {name}", fix="check the repository and the tag")
    children = [registry.manifest(name.with_digest(digest)) for _, digest in manifest.images]
    images = [manifest] if manifest.config else [c for c in children if c and c.config]
    if not manifest.config and not 0 < len(images) == len(children):
        raise ServiceError(f"the index {name} lists no image, or one that the registry lacks")
    return manifest, [look_at(registry, name, image) for image in images]
