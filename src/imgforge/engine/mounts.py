"""Makes Podman's build cache notice a change in a folder that a step mounts.

Podman keys a step by its text. So it is given a Dockerfile in which `source=tools` reads
`source=HASH/../tools`: the same folder, under a name that follows from what it holds.
"""

import os
import re
from functools import cache
from pathlib import Path

from imgforge.model.hashing import hash_file, hash_value

_FLAGS = re.compile(r"^RUN(?:[\s\\]+--\S+)+", re.MULTILINE)
_SOURCE = re.compile(r"(?<=--mount=source=)[^,\s]+(?=,target=)")


def keyed_dockerfile(context: Path) -> str:
    @cache
    def keyed(source: str) -> str:
        return f"{_content_hash(context / source)[:32]}/../{source}"

    text = (context / "Dockerfile").read_text(encoding="utf-8")
    return _FLAGS.sub(lambda run: _SOURCE.sub(lambda found: keyed(found[0]), run[0]), text)


def _content_hash(path: Path) -> str:
    if path.is_symlink():
        return hash_value(["link", os.readlink(path)])
    if path.is_dir():
        return hash_value({child.name: _content_hash(child) for child in sorted(path.iterdir())})
    return hash_value([path.stat().st_mode & 0o7777, hash_file(path)] if path.exists() else None)
