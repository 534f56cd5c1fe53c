"""Recognises what imgforge itself writes into a project."""

from pathlib import Path


def is_generated(path: Path) -> bool:
    """Copied or hashed with a user's folder, these would change the image that they describe."""
    if path.name != "images":
        return path.name == ".imgforge"
    dockerfiles = (file.read_bytes().partition(b"\n")[0] for file in path.glob("*/Dockerfile"))
    return any(path.glob("*/lock.json")) or any(b"written by imgforge" in x for x in dockerfiles)
