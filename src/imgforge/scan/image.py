"""Scans an image's layers, each once: results are kept by the layer's digest."""

import io
import json
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from imgforge.cache.atomic import write_atomically
from imgforge.cache.store import Store
from imgforge.engine.client import Engine, ImageInfo
from imgforge.model.errors import ServiceError
from imgforge.model.hashing import hash_file, hash_value
from imgforge.model.progress import Progress
from imgforge.scan.layer import scan_layer

Scan = dict[str, Any]


@cache
def scanner_version() -> str:
    return hash_value([hash_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))])[:16]


def scan_layers(engine: Engine, image: ImageInfo, store: Store, progress: Progress) -> list[Scan]:
    """From the bottom layer up."""
    folder = store.root / "scans" / scanner_version()
    kept = [_recall(folder, layer) for layer in image.layers]
    if all(kept):
        return cast(list[Scan], kept)
    progress.say(f"scanning {kept.count(None)} new layers")
    scans = _scan_archive(engine, image, folder)
    for layer, scan in zip(image.layers, scans, strict=True):
        _remember(folder, layer, scan)
    return scans


def _scan_archive(engine: Engine, image: ImageInfo, folder: Path) -> list[Scan]:
    """An engine gives no single layer, and says only at the end which member is which."""
    scans: dict[str, Scan] = {}
    links: dict[str, str] = {}
    order: Sequence[str] = ()
    with engine.save(image.id) as archive:
        for member in archive:
            if member.issym():  # a layer that the image has twice
                links[member.name] = member.linkname.removeprefix("../")
            elif member.name == "manifest.json":
                order = json.load(_open(archive, member))[0]["Layers"]
            elif member.isfile() and _may_be_layer(member.name):
                # In every engine's format, the member's name follows from its content.
                scan = _recall(folder, member.name) or _scan(_open(archive, member))
                if scan:
                    scans[member.name] = scan
                    _remember(folder, member.name, scan)
    names = [links.get(name, name) for name in order]
    if len(names) != len(image.layers) or not scans.keys() >= set(names):
        raise ServiceError(f"the engine's archive of {image.id} lacks a readable layer")
    return [scans[name] for name in names]


def _may_be_layer(name: str) -> bool:
    return name.endswith(".tar") or name.startswith("blobs/")


def _open(archive: tarfile.TarFile, member: tarfile.TarInfo) -> io.BufferedReader:
    return cast(io.BufferedReader, archive.extractfile(member))


def _scan(stream: io.BufferedReader) -> Scan | None:
    with suppress(tarfile.ReadError):  # a manifest or a configuration
        return scan_layer(stream)
    return None


def _recall(folder: Path, key: str) -> Scan | None:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads((folder / hash_value(key)).read_bytes()))
    return None


def _remember(folder: Path, key: str, scan: Scan) -> None:
    write_atomically(folder / hash_value(key), json.dumps(scan))
