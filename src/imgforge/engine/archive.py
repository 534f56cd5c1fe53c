"""Takes an image out of one engine, and puts it into another."""

import re
from collections.abc import Generator, Iterable

from imgforge.engine.client import Engine, engine_errors
from imgforge.model.errors import ServiceError


def export(engine: Engine, image: str) -> Generator[bytes, None, None]:
    """The bytes of `docker save`. Saved by its ID, an image carries no name."""
    with engine_errors(f"save {image}"):
        yield from engine.api.get_image(image)


def load(engine: Engine, chunks: Iterable[bytes]) -> list[str]:
    """Returns the ID or name of each image that came in."""
    said = ""
    with engine_errors("load an image"):
        events = engine.api.load_image(iter(chunks), quiet=True)  # type: ignore[no-untyped-call]
        for event in events or ():
            if error := event.get("error"):
                raise ServiceError("the container engine failed to load an image", cause=error)
            said += event.get("stream", "")
    return re.findall(r"^Loaded image[^:]*: (\S+)", said, re.MULTILINE)
