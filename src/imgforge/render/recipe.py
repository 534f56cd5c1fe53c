"""Everything that decides an image's content, and the fingerprint of it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from imgforge.model.bundled import bundled
from imgforge.model.errors import InputError
from imgforge.model.generated import is_generated
from imgforge.model.hashing import hash_file, hash_value
from imgforge.model.lock import Artifact, Lock
from imgforge.model.spec import ImageSpec
from imgforge.render.dockerfile import own_file, render_dockerfile
from imgforge.render.packages import wheel_layers

_NOT_COPIED = ("__pycache__", ".git")


@dataclass(frozen=True)
class Copied:
    """A file, folder or link from the host. `mode` does not depend on the user's umask."""

    source: Path
    mode: int
    link: str | None = None

    def identity(self) -> object:
        return self.link or [self.mode, hash_file(self.source) if self.source.is_file() else None]


@dataclass(frozen=True)
class Recipe:
    """The mappings are by path in the build context."""

    dockerfile: str
    lock: Lock
    locked: Mapping[str, Artifact]
    copied: Mapping[str, Copied]

    @cached_property
    def fingerprint(self) -> str:
        lock = {key: value for key, value in asdict(self.lock).items() if key != "inputs"}
        try:
            copied = {path: item.identity() for path, item in self.copied.items()}
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        return hash_value([self.dockerfile, lock, copied])


def recipe(spec: ImageSpec, lock: Lock, *, labelled: bool = True) -> Recipe:
    text = render_dockerfile(spec, lock, labelled=labelled)
    return Recipe(text, lock, dict(_locked(lock)), dict(_copied(spec)))


def _locked(lock: Lock) -> Iterator[tuple[str, Artifact]]:
    for step, debs in lock.apt.steps.items():
        yield from ((f"debs/{step}/{deb.file}", deb) for deb in debs)
    for layer, wheels in wheel_layers(lock.python.wheels).items():
        yield from ((f"wheels/{layer}/{wheel.file}", wheel) for wheel in wheels)
    if lift := lock.python.cublas:
        yield f"cublas/{lift.wheel.file}", lift.wheel
    if rdma := lock.file("rdma"):
        yield f"debs/rdma/{'doca-host' if rdma.file.endswith('.deb') else 'rdma.tgz'}", rdma
    yield from ((f"sources/{source.name}/{source.file}", source) for source in lock.upstreams())
    if plugin := lock.file("nccl_plugin"):
        yield f"debs/plugin/{plugin.file}", plugin


def _copied(spec: ImageSpec) -> Iterator[tuple[str, Copied]]:
    for tool in sorted((bundled("templates") / "tools").iterdir()):
        if tool.is_file():
            yield f"tools/{tool.name}", Copied(tool, 0o755)
    for workload in spec.workloads:
        root = f"workloads/{workload.name}"
        tree = _tree(root, workload.folder.resolve(), None)
        yield from (entry for entry in tree if entry[0] != f"{root}/workload.yaml")
    for number, file in enumerate(spec.files, 1):
        yield from _tree(own_file(number, file), file.source.resolve(), file.mode)


def _tree(name: str, source: Path, mode: int | None) -> Iterator[tuple[str, Copied]]:
    """A link inside a folder stays a link, so it cannot bring in a file from elsewhere."""
    if source.is_symlink():
        yield name, Copied(source, 0o777, os.readlink(source))
    elif source.is_dir():
        yield name, Copied(source, 0o755)
        for child in sorted(source.iterdir()):
            if child.name not in _NOT_COPIED and not is_generated(child):
                yield from _tree(f"{name}/{child.name}", child, mode)
    elif source.is_file():
        usual = 0o755 if source.stat().st_mode & 0o100 else 0o644
        yield name, Copied(source, usual if mode is None else mode)
