"""Holds a lock to the `--hash` options of the user's requirements files."""

from collections.abc import Sequence
from dataclasses import replace

from imgforge.lock.uv import Resolved
from imgforge.model.errors import InputError
from imgforge.model.lock import Artifact
from imgforge.model.progress import Progress
from imgforge.model.spec import ImageSpec


def listed_first(package: Resolved, spec: ImageSpec) -> Resolved:
    """Of the wheels that fit, a file may list only a lesser one."""
    allowed = spec.hashes.get(package.name, ())
    ranked = sorted(package.candidates, key=lambda wheel: wheel.sha256 not in allowed)
    return replace(package, candidates=tuple(ranked))


def check_hashes(
    spec: ImageSpec, files: Sequence[Artifact], in_base: Sequence[str], progress: Progress
) -> None:
    """`in_base` are the packages that the base supplies, so that no file is fetched."""
    for file in files:
        if file.name in spec.hashes and file.sha256 not in spec.hashes[file.name]:
            raise InputError(
                f"{spec.tag}: {file.file} has none of the hashes listed for {file.name}",
                cause=f"its sha256 is {file.sha256}",
                fix="if you trust that file, add its --hash, or pin the package under `pip`",
                place=spec.place(f"hashes:{file.name}"),
            )
    if unchecked := sorted(spec.hashes.keys() & set(in_base)):
        progress.say(f"{spec.tag}: the base supplies {', '.join(unchecked)}, so no --hash applies")
