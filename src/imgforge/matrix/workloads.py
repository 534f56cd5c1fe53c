"""Finds workloads by name and reads their manifests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from imgforge.matrix import packages, values
from imgforge.matrix.edits import Edit
from imgforge.matrix.nodes import List, Node, Text, as_list, as_record, as_text
from imgforge.matrix.problems import Problems, suggest
from imgforge.matrix.reader import read
from imgforge.model.bundled import bundled
from imgforge.model.errors import InputError, Place
from imgforge.model.spec import Workload

MANIFEST = "workload.yaml"
_CRITERIA: tuple[Literal["loss-falls", "values-match", "exit-zero"], ...]
_CRITERIA = ("loss-falls", "values-match", "exit-zero")


@dataclass(frozen=True)
class Manifest:
    workload: Workload
    pip: Sequence[Edit[packages.Requirements]]
    apt: Sequence[Edit[str]]


class Workloads:
    """The project's own workloads, then the bundled ones. Each is read once."""

    def __init__(self, root: Path, problems: Problems) -> None:
        self._folders = (root / "workloads", bundled("workloads"))
        self._problems = problems
        self._read: dict[str, Manifest | None] = {}

    def find(self, name: str, place: Place) -> Manifest | None:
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


def _manifest(path: Path, problems: Problems) -> Manifest:
    keys = ("description", "workspace", "pip", "apt", "smoke")
    record = as_record(read(path, problems), "a workload", keys)
    stated = record.required("smoke", "the workload", "{command: [python, train.py]}")
    smoke = as_record(stated, "`smoke`", ("command", "gpu_command", "passes", "timeout"))
    passes = smoke.optional("passes", lambda node: values.choice(node, "a way to pass", _CRITERIA))
    workload = Workload(
        name=path.parent.name,
        folder=path.parent,
        workspace=record.optional("workspace", _workspace) or path.parent.name,
        command=_command(smoke.required("command", "`smoke`", "[python, train.py]")),
        gpu_command=smoke.optional("gpu_command", _command) or (),
        passes=passes or "exit-zero",
        timeout=smoke.optional("timeout", values.seconds) or Workload.timeout,
        pip=packages.pip_list(record.get("pip")),
        apt=packages.apt_list(record.get("apt")),
    )
    pip, apt = packages.pip_edits(record.get("pip")), packages.apt_edits(record.get("apt"))
    return Manifest(workload, pip, apt)
