"""Hashes that stay the same from one machine and release to the next."""

import hashlib
import json
from pathlib import Path


def hash_value(value: object) -> str:
    """The sha256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
