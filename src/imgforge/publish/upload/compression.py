"""Compresses on all cores, to bytes that do not depend on how many there are."""

import os
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import zstandard
from isal import isal_zlib

COMPRESSIONS = ("gzip", "zstd")
MOST_THREADS = {"gzip": 16, "zstd": 6}  # each holds its buffers, and reading is slower than these
_WINDOW = 1 << 15
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name, time or system
_LAST_BLOCK = b"\x03\0"


def compress(chunks: Iterable[bytes], compression: str, cores: int = 0) -> Iterator[bytes]:
    threads = min(cores or _cores(), MOST_THREADS[compression])
    return _gzip(chunks, threads) if compression == "gzip" else _zstd(chunks, threads)


def _gzip(chunks: Iterable[bytes], threads: int) -> Iterator[bytes]:
    """One gzip member, as some readers stop after the first. Its pieces end on whole bytes."""
    yield _HEADER
    checksum, size, before = 0, 0, b""
    waiting: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            waiting.append(pool.submit(_deflate, chunk, before))
            checksum, before = isal_zlib.crc32(chunk, checksum), chunk[-_WINDOW:]
            size += len(chunk)
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (piece.result() for piece in waiting)
    yield _LAST_BLOCK + struct.pack("<II", checksum, size & 0xFFFFFFFF)


def _deflate(chunk: bytes, before: bytes) -> bytes:
    packer = isal_zlib.compressobj(2, wbits=-15, **({"zdict": before} if before else {}))
    return packer.compress(chunk) + packer.flush(isal_zlib.Z_SYNC_FLUSH)


def _zstd(chunks: Iterable[bytes], threads: int) -> Iterator[bytes]:
    packer = zstandard.ZstdCompressor(level=3, threads=threads).compressobj()
    yield from map(packer.compress, chunks)
    yield packer.flush()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
