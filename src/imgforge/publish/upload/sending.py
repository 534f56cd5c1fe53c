"""Compresses the layers that the engine gives, and uploads each while the next is compressed."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from typing import IO

from imgforge.cache.store import CHUNK, Store
from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.layers import Layer, nameless_file, read_layers
from imgforge.model.progress import Progress
from imgforge.publish.upload.compression import compress
from imgforge.publish.upload.known import Packed
from imgforge.publish.upload.target import STREAMS, Target


def send_missing(
    engine: Engine, image: ImageInfo, target: Target, store: Store, progress: Progress
) -> None:
    wanted = set(target.missing)
    running: set[Future[None]] = set()

    def settle(most: int) -> None:
        """Bounds the files that wait on disk, and raises what an upload raised."""
        while running:
            full = len(running) > most
            done, _ = wait(running, None if full else 0, FIRST_COMPLETED)
            running.difference_update(done)
            for upload in done:
                upload.result()
            if not full:
                return

    def send(diff_id: str, packed: Packed, file: IO[bytes]) -> None:
        with file:
            if target.has(packed):
                target.record(diff_id, packed)
            else:
                target.send(diff_id, packed, lambda: _read(file), advance)

    def take(layer: Layer) -> None:
        settle(STREAMS - 1)
        file = files.enter_context(nameless_file(store))
        packed = _pack(layer, file, target)
        if (diff_id := layer.finish()) in wanted:
            wanted.remove(diff_id)
            running.add(pool.submit(send, diff_id, packed, file))
        else:
            file.close()

    title = f"upload {len(wanted)} of {len(set(image.layers))} layers to {target.home.repository}"
    with (
        progress.transfer(title, None) as advance,
        ExitStack() as files,
        target.pool(STREAMS) as pool,
    ):
        read_layers(engine, image, set(wanted), store, take)
        settle(0)


def _pack(layer: Layer, file: IO[bytes], target: Target) -> Packed:
    digest = hashlib.sha256()

    def write(chunk: bytes) -> None:
        digest.update(chunk)
        file.write(chunk)

    if layer.stored == target.compression:
        layer.on_stored.append(write)
        layer.finish()
    else:
        for chunk in compress(layer.chunks(), target.compression):
            write(chunk)
    file.flush()
    name = f"sha256:{digest.hexdigest()}"
    return Packed(name, file.tell(), target.compression, target.home.repository)


def _read(file: IO[bytes]) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(file.fileno(), CHUNK, offset):
        offset += len(chunk)
        yield chunk
