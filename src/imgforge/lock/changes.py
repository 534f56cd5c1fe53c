"""What differs between two locks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from imgforge.model.lock import Artifact, Lock


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"~ {self.kind} {self.name} {self.before} -> {self.after}"
        return f"{'+' if self.after else '-'} {self.kind} {self.name} {self.after or self.before}"


def compare(kind: str, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Change]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield Change(kind, name, before.get(name), after.get(name))


def changes(old: Lock, new: Lock) -> list[Change]:
    bases = [{lock.base.name: lock.base.digest or "bootstrapped"} for lock in (old, new)]
    return [
        *compare("base", *bases),
        *_compare_files("file", old.files, new.files),
        *_compare_files("apt", old.debs(), new.debs()),
        *_compare_files("python", old.wheels(), new.wheels()),
    ]


def _compare_files(kind: str, old: Iterable[Artifact], new: Iterable[Artifact]) -> Iterator[Change]:
    """Another file under the same version is a change too, and is shown by its hash."""
    sides = [{artifact.name: artifact for artifact in side} for side in (old, new)]
    versions = [{name: artifact.version for name, artifact in side.items()} for side in sides]
    for name in sides[0].keys() & sides[1].keys():
        if versions[0][name] == versions[1][name]:
            for side, shown in zip(sides, versions, strict=True):
                shown[name] += f" ({side[name].sha256[:12]})"
    return compare(kind, *versions)
