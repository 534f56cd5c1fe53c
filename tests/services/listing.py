"""What an image holds, in a form that shows how two of them differ."""

import hashlib
import json
import tarfile
from contextlib import suppress


def layers(engine, image):
    """For each layer, bottom first: {path: (type, mode, owner, link, content hash, time)}."""
    found, links = {}, {}
    with engine.save(image) as archive:
        for member in archive:
            if member.name == "manifest.json":
                order = json.load(archive.extractfile(member))[0]["Layers"]
            elif member.issym():
                links[member.name] = member.linkname.removeprefix("../")
            elif member.isfile():
                with suppress(tarfile.ReadError):  # no layer
                    found[member.name] = _entries(archive.extractfile(member))
    return [found[links.get(name, name)] for name in order]


def _entries(stream):
    with tarfile.open(fileobj=stream, mode="r|*") as layer:
        return {
            m.name: (m.type, m.mode, (m.uid, m.gid), m.linkname, _hash(layer, m), m.mtime)
            for m in layer
        }


def _hash(layer, member):
    if not member.isfile():
        return None
    digest, file = hashlib.sha256(), layer.extractfile(member)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def differences(first, second, *, times):
    """The (layer's number, path, one, other) that differ between two results of `layers`."""
    end = None if times else -1
    return [
        (number, path, one.get(path), other.get(path))
        for number, (one, other) in enumerate(zip(first, second, strict=True))
        for path in sorted({*one, *other})
        if one.get(path, ())[:end] != other.get(path, ())[:end]
    ]
