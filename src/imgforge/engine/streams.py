"""Adapts the SDK's iterators of chunks to readers."""

import io
import tarfile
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


class Forward:
    """Lets tarfile seek ahead in a stream. Its own stream mode copies each byte several times."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self._position = 0
        self._waste = memoryview(bytearray(1 << 21))

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("it points backwards")
        while (left := position - self._position) and (
            count := self._stream.readinto(self._waste[:left])
        ):
            self._position += count
