"""An image's config and chosen layers, by the cheapest way that its engine offers."""

import io
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import cast

from imgforge.cache.store import Store
from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.layers.layer import DamagedError, Layer, Take
from imgforge.engine.layers.pushed import is_worth_pushing, pushed_blobs
from imgforge.engine.layers.resolved import resolved_config
from imgforge.engine.layers.saved import read_saved
from imgforge.engine.layers.shelf import Shelf, nameless_file
from imgforge.model.errors import ServiceError

__all__ = ["Companion", "Layer", "Take", "nameless_file", "read_config", "read_layers"]

# Is told which layers of an image are about to be read, and may add its own work to the reader's.
Companion = Callable[[ImageInfo, set[str], Take], Take]


def read_layers(
    engine: Engine,
    image: ImageInfo,
    wanted: Iterable[str],
    store: Store,
    take: Take,
    *,
    keep: bool = False,
) -> None:
    """Calls `take` with each wanted layer, and perhaps with others: `Layer.finish` tells which.

    With `keep`, the small ones stay in the cache for the next reader.
    """
    shelf = Shelf(store)

    def take_and_keep(layer: Layer) -> None:
        with shelf.keeping(layer):
            take(layer)

    def from_shelf() -> None:
        while shelved:
            if not shelf.give(diff_id := shelved.pop(), take):
                missing.add(diff_id)

    fresh, missing = take_and_keep if keep else take, set(wanted)
    with store.writing():
        shelved = set(filter(shelf.has, missing))
        missing -= shelved
        if not missing or is_worth_pushing(engine, image, missing):
            from_shelf()
            if missing and is_worth_pushing(engine, image, missing):
                _read_pushed(engine, image, missing, store, fresh)
        if missing:
            read_saved(engine, image, missing, shelf, fresh, from_shelf)
    if missing:
        raise ServiceError(
            f"the engine's copy of {image.id} is damaged",
            cause=f"none of its layers hashes to {min(missing)}",
            fix="remove the image from the engine, and build it again",
        )


def read_config(engine: Engine, image: ImageInfo, store: Store) -> bytes:
    """The very bytes that the config digest covers."""
    shelf, digest = Shelf(store), engine.config_digest(image)
    with store.writing():
        if not shelf.config(digest) and is_worth_pushing(engine, image, set()):
            if engine.is_podman:
                _read_pushed(engine, image, set(), store, Layer.finish)
            elif config := resolved_config(engine, image, store):
                shelf.keep_config(config)
        if not shelf.config(digest):
            read_saved(engine, image, set(), shelf, Layer.finish)
    if config := shelf.config(digest):
        return config
    raise ServiceError(f"the engine's archive of {image.id} lacks the config {digest}")


def _read_pushed(
    engine: Engine, image: ImageInfo, missing: set[str], store: Store, take: Take
) -> None:
    with ExitStack() as files, suppress(DamagedError):
        for digest, file in pushed_blobs(engine, image, missing, store, files).items():
            file.seek(0)
            if digest == image.id:
                Shelf(store).keep_config(file.read())
            elif missing:
                layer = Layer(cast(io.BufferedReader, file), as_stored=False)
                take(layer)
                missing.discard(layer.finish())
