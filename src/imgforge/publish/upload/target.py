"""The repository that an image is going to, and which of its layers are there so far."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from imgforge.cache.pool import network_pool
from imgforge.model.reference import Reference
from imgforge.publish.upload.known import Memory, Packed
from imgforge.registry.client import Registry

STREAMS = 5  # as many as `docker push` opens


class Target:
    def __init__(
        self,
        registry: Registry,
        home: Reference,
        compression: str,
        layers: Iterable[str],
        memory: Memory,
    ) -> None:
        self.registry = registry
        self.home = home
        self.compression = compression
        self.placed: dict[str, Packed] = {}
        self._layers = tuple(dict.fromkeys(layers))
        self._memory = memory
        self._given_up = threading.Event()

    @property
    def missing(self) -> list[str]:
        return [diff_id for diff_id in self._layers if diff_id not in self.placed]

    def has(self, packed: Packed) -> bool:
        return self.registry.has_blob(self.home, packed.digest) == packed.size

    def record(self, diff_id: str, packed: Packed) -> None:
        self.placed[diff_id] = packed
        self._memory.remember(diff_id, packed.at(self.home))

    def send(
        self,
        diff_id: str,
        packed: Packed,
        read: Callable[[], Iterable[bytes]],
        advance: Callable[[int], None],
    ) -> None:
        def until_given_up() -> Iterator[bytes]:
            for chunk in read():
                if self._given_up.is_set():
                    raise CancelledError
                yield chunk

        self.registry.upload(self.home, packed.digest, packed.size, until_given_up, advance)
        self.record(diff_id, packed)

    @contextmanager
    def pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        """An error or Ctrl-C ends the transfers that run in it, and does not wait them out."""
        self._given_up.clear()
        with network_pool(threads) as pool:
            try:
                yield pool
            except BaseException:
                self._given_up.set()
                raise
