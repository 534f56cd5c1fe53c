"""Opens a tar that can be read only once, from front to back."""

import io
import tarfile

import zstandard

from imgforge.engine.streams import Forward

ZSTD = b"\x28\xb5\x2f\xfd"


def open_tar(stream: io.BufferedReader) -> tarfile.TarFile:
    """tarfile's stream mode copies each byte several times, even of a member that is skipped."""
    head = stream.peek(tarfile.BLOCKSIZE)
    if head.startswith(ZSTD):
        unpacked = zstandard.ZstdDecompressor().stream_reader(stream)
        return tarfile.open(fileobj=unpacked, mode="r|*", bufsize=1 << 16)
    if head[257:262] != b"ustar":
        return tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16)
    return tarfile.TarFile(fileobj=Forward(stream))  # type: ignore[arg-type]
