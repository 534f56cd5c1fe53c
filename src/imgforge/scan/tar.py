"""Opens a tar that can be read only once, from front to back."""

import io
import tarfile

import zstandard

ZSTD = b"\x28\xb5\x2f\xfd"


def open_tar(stream: io.BufferedReader) -> tarfile.TarFile:
    """tarfile's stream mode copies each byte several times, even of a member that is skipped."""
    head = stream.peek(tarfile.BLOCKSIZE)
    if head.startswith(ZSTD):
        unpacked = zstandard.ZstdDecompressor().stream_reader(stream)
        return tarfile.open(fileobj=unpacked, mode="r|*", bufsize=1 << 16)
    if head[257:262] != b"ustar":
        return tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16)
    return tarfile.TarFile(fileobj=_Skipping(stream))  # type: ignore[arg-type]


class _Skipping:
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
