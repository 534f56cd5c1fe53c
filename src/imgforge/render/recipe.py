"""Everything that decides an image's content, and the fingerprint of it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from imgforge.model.bundled import bundled
from imgforge.model.errors import InputError
from imgforge.model.generated import is_generated
from imgforge.model.lock import Artifact, Lock
from imgforge.model.memo import by_identity, hash_file_once
from imgforge.model.spec import ImageSpec
from imgforge.render.dockerfile import own_file, render_dockerfile
from imgforge.render.node import node_files, ships_node
from imgforge.render.packages import wheel_layers

_NOT_COPIED = ("__pycache__", ".git")


@dataclass(frozen=True)
class Copied:
    """A file, folder or link from the host. `mode` does not depend on the user's umask."""

    source: Path
    mode: int
    link: str | None = None

    def identity(self) -> object:
        if self.link:
            return self.link
        return [self.mode, hash_file_once(self.source) if self.source.is_file() else None]


@dataclass(frozen=True)
class Recipe:
    """The mappings are by path in the build context."""

    dockerfile: str
    lock: Lock
    locked: Mapping[str, Artifact]
    copied: Mapping[str, Copied]

    @cached_property
    def fingerprint(self) -> str:
        try:
            copied = {path: item.identity() for path, item in self.copied.items()}
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        parts = json.dumps(self.dockerfile), _content(self.lock), json.dumps(copied, sort_keys=True)
        return hashlib.sha256(f"[{', '.join(parts)}]".encode()).hexdigest()


@by_identity
def _content(lock: Lock) -> str:
    content = {key: value for key, value in vars(lock).items() if key != "inputs"}
    return json.dumps(content, sort_keys=True, default=vars)


def recipe(spec: ImageSpec, lock: Lock, *, labelled: bool = True) -> Recipe:
    text = render_dockerfile(spec, lock, labelled=labelled)
    return Recipe(text, lock, _by_path(lock)(spec.pip), dict(_copied(spec)))


@by_identity
def _by_path(lock: Lock) -> Callable[[tuple[str, ...]], Mapping[str, Artifact]]:
    return cache(lambda pip: dict(_locked(lock, pip)))


def _locked(lock: Lock, pip: tuple[str, ...]) -> Iterator[tuple[str, Artifact]]:
    for step, debs in lock.apt.steps.items():
        yield from ((f"debs/{step}/{deb.file}", deb) for deb in debs)
    for layer, wheels in wheel_layers(lock.python.wheels, pip).items():
        yield from ((f"wheels/{layer}/{wheel.file}", wheel) for wheel in wheels)
    if lift := lock.python.cublas:
        yield f"cublas/{lift.wheel.file}", lift.wheel
    if rdma := lock.file("rdma"):
        yield f"debs/rdma/{'doca-host' if rdma.file.endswith('.deb') else 'rdma.tgz'}", rdma
    yield from ((f"sources/{source.name}/{source.file}", source) for source in lock.upstreams())
    if plugin := lock.file("nccl_plugin"):
        yield f"debs/plugin/{plugin.file}", plugin


@cache
def _tools(folder: Path) -> list[tuple[str, Copied]]:
    return [(f"tools/{t.name}", Copied(t, 0o755)) for t in sorted(folder.iterdir()) if t.is_file()]


@cache
def _node() -> list[tuple[str, Copied]]:
    """Folders are listed too, or their modes would follow the umask."""
    files = [(name, Copied(source, mode)) for name, source, mode in node_files()]
    folders = {os.path.dirname(name): Copied(item.source.parent, 0o755) for name, item in files}
    del folders["node"]
    return [*folders.items(), *files]


def _copied(spec: ImageSpec) -> Iterator[tuple[str, Copied]]:
    yield from _tools(bundled("templates") / "tools")
    for workload in spec.workloads:
        root = f"workloads/{workload.name}"
        tree = _tree(root, workload.folder.resolve(), None)
        yield from (entry for entry in tree if entry[0] != f"{root}/workload.yaml")
    if ships_node(spec):
        yield from _node()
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
