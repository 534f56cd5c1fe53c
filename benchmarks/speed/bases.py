"""Stand-ins for the bases that people pull, written straight into a registry."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
from isal import igzip

from tests.project import ROOT

_DEBIAN = (
    "--variant=apt",
    "--include=ca-certificates,python3,python3-pip",
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    '--aptopt=Acquire::Languages "none"',
    '--aptopt=Acquire::Retries "3"',
    "bookworm",
)
_TYPE = "application/vnd.docker."
MANIFEST = f"{_TYPE}distribution.manifest.v2+json"
_BLOCK = 1 << 16
_FILE = 16 << 20


@dataclass(frozen=True)
class Layer:
    diff_id: str
    descriptor: dict


def debian():
    """Debian 12 with Python and pip, as a tar that is kept among the tests' downloads."""
    key = hashlib.sha256(repr(_DEBIAN).encode()).hexdigest()[:12]
    kept = ROOT / ".test_cache/bench" / f"debian-{key}.tar"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            made = Path(scratch, "root.tar")
            subprocess.run(["mmdebstrap", "--quiet", *_DEBIAN, made], check=True, timeout=900)
            made.rename(kept)
    return kept


def filler(size):
    """Compresses to half, as torch and the CUDA libraries do, but with less work for gzip."""
    pairs = range(size // (2 * _BLOCK) + 1)
    return b"".join(os.urandom(_BLOCK) + bytes(_BLOCK) for _ in pairs)[:size]


def publish(address, name, architecture, scratch, extra=0):
    """Debian, and `extra` bytes in four more layers. Returns the reference."""
    url = f"http://{address}/v2/{name}"
    with httpx.Client(timeout=600, trust_env=False) as client:
        layers = [_put_layer(client, url, debian(), scratch)]
        for number in range(4 if extra else 0):
            tar = _filled_tar(scratch / "filler.tar", f"opt/part{number}", extra // 4)
            layers.append(_put_layer(client, url, tar, scratch))
            tar.unlink()
        config = {
            "architecture": architecture,
            "os": "linux",
            "config": {
                "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
                "Cmd": ["bash"],
            },
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
            "history": [{"created": "2000-01-01T00:00:00Z"} for _ in layers],
        }
        (scratch / "config").write_text(json.dumps(config))
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": _put_blob(client, url, scratch / "config", "container.image.v1+json"),
            "layers": [layer.descriptor for layer in layers],
        }
        headers = {"Content-Type": MANIFEST}
        client.put(f"{url}/manifests/1", json=manifest, headers=headers).raise_for_status()
    return f"{address}/{name}:1"


def _filled_tar(path, prefix, size):
    with tarfile.open(path, "w") as tar:
        for offset in range(0, size, _FILE):
            member = tarfile.TarInfo(f"{prefix}-{offset}.bin")
            member.size = min(_FILE, size - offset)
            tar.addfile(member, io.BytesIO(filler(member.size)))
    return path


def _put_layer(client, url, tar, scratch):
    packed, digest = scratch / "layer.gz", hashlib.sha256()
    with igzip.open(packed, "wb", compresslevel=1) as out:
        for chunk in _chunks(tar):
            digest.update(chunk)
            out.write(chunk)
    descriptor = _put_blob(client, url, packed, "image.rootfs.diff.tar.gzip")
    return Layer(f"sha256:{digest.hexdigest()}", descriptor)


def _put_blob(client, url, path, kind):
    hashed = hashlib.sha256()
    for chunk in _chunks(path):
        hashed.update(chunk)
    digest, size = f"sha256:{hashed.hexdigest()}", path.stat().st_size
    place = client.post(f"{url}/blobs/uploads/").raise_for_status().headers["Location"]
    client.put(f"{place}&digest={digest}", content=_chunks(path)).raise_for_status()
    path.unlink()
    return {"mediaType": _TYPE + kind, "size": size, "digest": digest}


def _chunks(path):
    with path.open("rb") as file:
        yield from iter(partial(file.read, 1 << 20), b"")
