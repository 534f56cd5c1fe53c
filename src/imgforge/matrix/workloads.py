"""Finds workloads by name and reads their manifests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from imgforge.matrix import packages, sources, values
from imgforge.matrix.edits import Edit, applied, each, map_edits
from imgforge.matrix.nodes import List, Node, Text, as_list, as_record, as_text
from imgforge.matrix.problems import Problems, suggest
from imgforge.matrix.reader import read
from imgforge.model.bundled import bundled
from imgforge.model.errors import InputError, Place
from imgforge.model.spec import SourceBuild, Upstream, Workload

MANIFEST = "workload.yaml"
_KEYS = (
    "description",
    "workspace",
    "needs",
    "pip",
    "apt",
    "source_builds",
    "sources",
    "build",
    "smoke",
)
_CRITERIA: tuple[Literal["loss-falls", "values-match", "exit-zero"], ...]
_CRITERIA = ("loss-falls", "values-match", "exit-zero")


@dataclass(frozen=True)
class Manifest:
    workload: Workload
    pip: Sequence[Edit[packages.Requirements]]
    apt: Sequence[Edit[str]]
    source_builds: Sequence[SourceBuild]
    needs: Sequence[tuple[str, Place]]


class Workloads:
    """The project's own workloads, then the bundled ones. Each is read once."""

    def __init__(self, root: Path, problems: Problems) -> None:
        self._folders = (root / "workloads", bundled("workloads"))
        self._problems = problems
        self._read: dict[str, Manifest | None] = {}

    def gather(self, wanted: Iterable[tuple[str, Place]]) -> list[Manifest | None]:
        """Those workloads, each after what it needs. None stands for one that is at fault."""
        found: dict[str, Manifest | None] = {}
        begun: set[str] = set()

        def add(name: str, place: Place) -> None:
            if name not in begun:
                begun.add(name)
                manifest = self._find(name, place)
                for need in manifest.needs if manifest else ():
                    add(*need)
                found[name] = manifest

        for name, place in wanted:
            add(name, place)
        return list(found.values())

    def _find(self, name: str, place: Place) -> Manifest | None:
        """None once the reason has been reported."""
        if name not in self._read:
            self._read[name] = None
            with self._problems.caught():
                self._read[name] = _manifest(self._locate(name, place), self._problems)
        return self._read[name]

    def _locate(self, name: str, place: Place) -> Path:
        for folder in self._folders:
            if (folder / name / MANIFEST).is_file():
                return folder / name / MANIFEST
        known = [path.parent.name for f in self._folders for path in f.glob(f"*/{MANIFEST}")]
        fix = suggest(name, known, f"write workloads/{name}/{MANIFEST} beside the matrix")
        raise InputError(f"there is no workload {name!r}", fix=fix, place=place)


def _workspace(node: Node) -> str:
    fix = "name a folder below /workspace, such as classification, or . for the top"
    pattern = r"\.|\w[\w.-]*(/\w[\w.-]*)*/?"
    return values.matching(node, pattern, "a relative folder", fix).rstrip("/")


def _command(node: Node) -> tuple[str, ...]:
    if isinstance(node, Text) and " " in node.value:
        raise values.refuse(node, "a list of arguments", "write it as [python, train.py, --smoke]")
    if isinstance(node, List) and not as_list(node):
        raise InputError("the command is empty", fix="name the program to run", place=node.place)
    return tuple(as_text(item) for item in as_list(node))


def _upstream(workload: str, folder: str, node: Node) -> Upstream:
    record = as_record(node, "a source", ("git", "ref"))
    git = values.url(record.required("git", "the source", "https://host/repository.git"))
    ref = sources.git_ref(record.required("ref", "the source", "a commit or a tag"))
    name = f"source.{workload}" + ("" if folder == "." else "." + folder.replace("/", "+"))
    return Upstream(name, folder, git, ref)


def _with_smoke_test(workload: Workload, node: Node) -> Workload:
    smoke = as_record(node, "`smoke`", ("command", "gpu_command", "passes", "timeout"))
    gpu_command = smoke.optional("gpu_command", _command) or ()
    if not gpu_command:
        smoke.required("command", "`smoke`", "[python, train.py]")
    passes = smoke.optional("passes", lambda node: values.choice(node, "a way to pass", _CRITERIA))
    return replace(
        workload,
        command=smoke.optional("command", _command) or (),
        gpu_command=gpu_command,
        passes=passes or "exit-zero",
        timeout=smoke.optional("timeout", values.seconds) or Workload.timeout,
    )


def _manifest(path: Path, problems: Problems) -> Manifest:
    record = as_record(read(path, problems), "a workload", _KEYS)
    folder, name = path.parent, path.parent.name
    upstreams = map_edits(record.get("sources"), "`sources`", _workspace, partial(_upstream, name))
    workload = Workload(
        name=name,
        folder=folder,
        workspace=record.optional("workspace", _workspace) or name,
        command=(),
        pip=packages.pip_list(record.get("pip")),
        apt=packages.apt_list(record.get("apt")),
        sources=tuple(applied((), upstreams).values()),
        build=record.optional("build", _command) or (),
    )
    builds = map_edits(
        record.get("source_builds"),
        "`source_builds`",
        packages.python_name,
        partial(sources.source_build, root=folder),
    )
    return Manifest(
        record.optional("smoke", partial(_with_smoke_test, workload)) or workload,
        packages.pip_edits(record.get("pip")),
        packages.apt_edits(record.get("apt")),
        tuple(applied((), builds).values()),
        each(as_list(record.get("needs")), lambda node: (values.name(node), node.place)),
    )
