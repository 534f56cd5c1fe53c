"""What the commands that use the engine have in common."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from imgforge.cache.atomic import write_atomically
from imgforge.cli.console import Console
from imgforge.cli.options import selected
from imgforge.lock.session import Session
from imgforge.matrix import load, select
from imgforge.model.errors import InputError
from imgforge.model.report import Report
from imgforge.model.spec import ImageSpec, Matrix
from imgforge.pipeline.project import Project
from imgforge.pipeline.runner import Runner
from imgforge.publish import parse_repository
from imgforge.report import junit, terminal


def start(
    file: Path, patterns: Sequence[str], *, offline: bool = False, gpus: bool | None = None
) -> tuple[Runner, Sequence[ImageSpec]]:
    """`native` is the engine's platform here, which for a remote engine may not be this host's."""
    matrix, specs = selected(file, patterns)
    session = Session(progress=Console(), offline=offline)
    if any(spec.native and spec.platform != session.engine.platform for spec in specs):
        matrix = load(file, session.engine.platform)
        specs = select(matrix, patterns)
    return Runner(Project(matrix), session, gpus), specs


def destination(matrix: Matrix, option: str | None) -> str:
    repository = option or matrix.repository
    if not repository:
        raise InputError(
            "there is nowhere to push to",
            fix=f"pass --repository HOST/PATH, or set `repository` in {matrix.path.name}",
        )
    parse_repository(repository)
    return repository


def show(report: Report) -> None:
    click.echo(terminal.render(report, colour=sys.stdout.isatty()))


def write_junit(path: Path | None, reports: Sequence[Report]) -> None:
    if path:
        write_atomically(path, junit.render(reports))
