"""Every input of one image, by hash. A lock names indexes, never their hosts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

FORMAT = 1


@dataclass(frozen=True)
class Artifact:
    """One file: a Debian package, a wheel or a vendor's download."""

    name: str
    version: str
    file: str
    size: int
    sha256: str
    index: str
    pool: str = ""  # a Debian package's folder in its archive


@dataclass(frozen=True)
class LockedBase:
    """The base, and what rendering has to know of it."""

    name: str
    digest: str | None = None  # none for a bootstrapped base: its packages are under `apt`
    local: bool = False  # no registry has it, so `digest` is its ID in the engine
    user: str = ""
    layers: int = 0
    steps: int = 0  # in its history
    config: str | None = None  # its config's digest, which survives a mirror and `docker load`
    cell: bool = False  # an image of the same matrix: it is `local`, and `digest` its fingerprint


@dataclass(frozen=True)
class LockedApt:
    """Debian packages, by the step that installs them."""

    steps: Mapping[str, tuple[Artifact, ...]] = field(default_factory=dict)
    requested: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    vendor: tuple[str, ...] = ()  # the packages to install out of the RDMA vendor's archive
    plugin_files: tuple[str, ...] = ()  # the libraries in the NCCL plugin's package


@dataclass(frozen=True)
class LockedPython:
    """Wheels to add, and what was decided about the base's own packages."""

    version: str
    executable: str
    target: str  # the wheels' platform, as uv names it
    installer: Artifact | None = None
    wheels: tuple[Artifact, ...] = ()
    overrides: tuple[str, ...] = ()  # installed at a version that another package does not ask for
    kept: Mapping[str, str] = field(default_factory=dict)  # name: the base's version
    replaced: Mapping[str, str] = field(default_factory=dict)  # name: the base's version


@dataclass(frozen=True)
class LockedBuild:
    """A package that is compiled from source, and the image that compiles it."""

    source: Artifact  # an index's source distribution, or an archive made from git or a folder
    requires: tuple[str, ...]  # what the package needs once it is installed
    builder: "Lock"
    env: Mapping[str, str] = field(default_factory=dict)
    commits: Mapping[str, str] = field(default_factory=dict)  # ".", and each submodule's path


@dataclass(frozen=True)
class Lock:
    """`inputs` holds, for each part, a hash of just what in the spec decides that part."""

    version: int
    platform: str
    inputs: Mapping[str, str]
    base: LockedBase
    files: tuple[Artifact, ...]
    apt: LockedApt
    python: LockedPython
    builds: tuple[LockedBuild, ...] = ()

    def file(self, name: str) -> Artifact | None:
        return next((file for file in self.files if file.name == name), None)

    def debs(self) -> Iterator[Artifact]:
        for step in self.apt.steps.values():
            yield from step

    def wheels(self) -> Iterator[Artifact]:
        if self.python.installer:
            yield self.python.installer
        yield from self.python.wheels

    def artifacts(self) -> Iterator[Artifact]:
        """Every file that a build needs, those of source builds too. One may come twice."""
        yield from self.files
        yield from self.debs()
        yield from self.wheels()
        for build in self.builds:
            yield build.source
            yield from build.builder.artifacts()
