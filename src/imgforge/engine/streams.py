"""Adapts the SDK's iterators of chunks to readers."""

import io
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, BinaryIO


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._rest = memoryview(chunk)
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


def reader(chunks: Iterable[bytes]) -> BinaryIO:
    return io.BufferedReader(_Chunks(chunks), 1 << 20)


@contextmanager
def begun(chunks: Generator[bytes, None, None]) -> Iterator[Iterator[bytes]]:
    """Asks for the first chunk at once. Leaving does not wait for it."""
    first: Future[bytes] = Future()

    def ask() -> None:
        try:
            first.set_result(next(chunks, b""))
        except BaseException as error:
            first.set_exception(error)

    def whole() -> Iterator[bytes]:
        yield first.result()
        yield from chunks

    threading.Thread(target=ask, daemon=True).start()
    try:
        yield whole()
    finally:
        first.add_done_callback(lambda _: chunks.close())
