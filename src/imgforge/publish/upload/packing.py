"""Compresses layers into files that have no name, and so go with the process."""

import hashlib
import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import Queue
from typing import IO

from imgforge.cache.store import Store
from imgforge.engine.client import ImageInfo
from imgforge.engine.layers import Layer, Take, nameless_file
from imgforge.publish.upload.compression import compress

MOST_HELD = 200  # each is an open file
QUEUED = 16


@dataclass(frozen=True)
class Parcel:
    file: IO[bytes]
    digest: str
    size: int


def pack(layer: Layer, compression: str, file: IO[bytes]) -> Parcel:
    if layer.stored != compression:
        return _written(compress(layer.chunks(), compression), file)
    digest = hashlib.sha256()
    layer.on_stored += [digest.update, file.write]
    layer.finish()
    file.flush()
    return Parcel(file, f"sha256:{digest.hexdigest()}", file.tell())


class Ahead:
    """Compresses layers while the checks read them, so that the engine gives each only once.

    Nothing leaves the machine from here. A layer that could not be packed is read again later.
    """

    def __init__(self, store: Store, compression: str) -> None:
        self._store, self._compression = store, compression
        self._held: dict[str, Parcel] = {}
        self._guard = threading.Lock()

    def has_room(self, image: ImageInfo) -> bool:
        """The engine may need the same disk for a copy of the image."""
        with suppress(OSError):
            return shutil.disk_usage(self._store.scratch("layer").parent).free > 2 * image.size
        return False

    def beside(self, take: Take) -> Take:
        def both(layer: Layer) -> None:
            if layer.stored or len(self._held) >= MOST_HELD:  # a stored one is cheap to get again
                take(layer)
            else:
                self._pack_while(take, layer)

        return both

    def claim(self, diff_id: str) -> Parcel | None:
        """The caller closes its file."""
        with self._guard:
            return self._held.pop(diff_id, None)

    def _pack_while(self, take: Take, layer: Layer) -> None:
        queue: Queue[bytes] = Queue(QUEUED)
        layer.on_tar.append(queue.put)
        with ThreadPoolExecutor(1) as pool:
            packing = pool.submit(self._pack, iter(queue.get, b""))
            try:
                take(layer)
                diff_id = layer.finish()
            except BaseException:
                packing.add_done_callback(lambda done: _discard(done.result()))
                raise
            finally:
                queue.put(b"")
        if parcel := packing.result():
            with self._guard:
                _discard(self._held.get(diff_id))
                self._held[diff_id] = parcel

    def _pack(self, chunks: Iterator[bytes]) -> Parcel | None:
        file = None
        try:
            file = nameless_file(self._store)
            return _written(compress(chunks, self._compression), file)
        except OSError:
            if file:
                with suppress(OSError):  # it tries the failed write again
                    file.close()
            return None
        finally:
            for _ in chunks:  # or the reader would wait for ever
                pass


def _written(pieces: Iterable[bytes], file: IO[bytes]) -> Parcel:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
        file.write(piece)
    file.flush()
    return Parcel(file, f"sha256:{digest.hexdigest()}", file.tell())


def _discard(parcel: Parcel | None) -> None:
    if parcel:
        parcel.file.close()
