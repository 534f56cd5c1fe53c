"""Shares a build's layers through a registry, in the way that each kind of builder can."""

from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.remote import Builder
from imgforge.model.errors import ServiceError
from imgforge.model.progress import Progress
from imgforge.model.reference import Reference

# As an image's manifest, because some registries refuse BuildKit's own kind of index.
_EXPORT = "mode=max,oci-mediatypes=true,image-manifest=true,ignore-error=true"


def is_inline(engine: Engine, builder: Builder | None) -> bool:
    """Docker's own builder exports no cache. It can describe one in the image's config."""
    return builder.is_engine if builder else not engine.is_podman


def cache_options(engine: Engine, builder: Builder | None, cache: Reference) -> list[str]:
    if is_inline(engine, builder):
        return [f"--cache-from={cache}", "--build-arg=BUILDKIT_INLINE_CACHE=1"]
    if builder:
        place = f"type=registry,ref={cache}"
        return [f"--cache-from={place}", f"--cache-to={place},{_EXPORT}"]
    return [f"--cache-from={cache.repository}", f"--cache-to={cache.repository}"]  # a tag a step


def push_inline(engine: Engine, image: ImageInfo, cache: Reference, progress: Progress) -> None:
    engine.tag(image.id, cache)
    try:
        engine.push(cache, progress)
    except ServiceError as error:
        progress.say(f"warning: the layers were not shared: {error}")
    finally:
        engine.remove(str(cache))
