"""An engine pushes and looks up only by name, so an image borrows one for the time."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from imgforge.engine.client import Engine, ImageInfo, engine_errors
from imgforge.engine.layers.sink import HOST, PREFIX
from imgforge.model.errors import ServiceError
from imgforge.model.reference import Reference


@contextmanager
def named(engine: Engine, image: ImageInfo, name: Reference) -> Iterator[None]:
    now = engine.inspect(image.id)
    if not now or all(map(_is_borrowed, now.names)):
        raise ServiceError(f"{image.id} has no name, so it would go with a borrowed one")
    _sweep(engine)
    try:
        engine.tag(image.id, name)
        yield
    finally:
        with suppress(ServiceError):
            engine.remove(str(name))


def _sweep(engine: Engine) -> None:
    """Takes back the names of killed runs: those whose port nobody holds."""
    with engine_errors("list its images"):
        images = engine.api.images(filters={"reference": f"{HOST}:*/{PREFIX}*"})
    for name in filter(_is_borrowed, (n for image in images for n in image["RepoTags"] or ())):
        port = int(name.partition("/")[0].rpartition(":")[2])
        with suppress(OSError, OverflowError, ServiceError), socket.create_server((HOST, port)):
            engine.remove(name)


def _is_borrowed(name: str) -> bool:
    return name.startswith(f"{HOST}:") and name.partition("/")[2].startswith(PREFIX)
