"""Asks a node's programs and files, any of which may be missing or may hang."""

from __future__ import annotations

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 20
PATIENCE_VARIABLE = "IMGFORGE_NODE_TIMEOUT"


@dataclass(frozen=True)
class Answer:
    text: str = ""
    problem: str = ""  # empty where the program succeeded
    missing: bool = False
    hung: bool = False


def root() -> Path:
    """Where /proc and /dev are."""
    return Path(os.environ.get("IMGFORGE_NODE_ROOT") or "/")


def ask(*argv: str) -> Answer:
    given = os.environ.get(PATIENCE_VARIABLE, "")
    patience = min(int(given), 3600) if given.isdecimal() and int(given) else PATIENCE
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},
        )
    except FileNotFoundError:
        return Answer(problem=f"{argv[0]} is not on PATH", missing=True)
    except OSError as error:
        return Answer(problem=f"{argv[0]} does not start: {error.strerror}")
    try:
        text, complaint = process.communicate(timeout=patience)
    except subprocess.TimeoutExpired:
        _abandon(process)
        return Answer(problem=f"`{' '.join(argv)}` gave no answer in {patience} s", hung=True)
    if process.returncode:
        said = " ".join((complaint.strip() or text).split())[:400]
        return Answer(text, f"{argv[0]} exited with {process.returncode}: {said}")
    return Answer(text)


def _abandon(process: subprocess.Popen[str]) -> None:
    """`subprocess.run` would wait for ever for one that is stuck in a driver."""
    process.kill()
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)
