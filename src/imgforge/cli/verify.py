import difflib
from collections.abc import Iterator
from pathlib import Path

import click

from imgforge.cli import options, running
from imgforge.cli.console import Console
from imgforge.engine.client import Engine
from imgforge.matrix import builtin_clusters, load
from imgforge.model.errors import InputError
from imgforge.model.report import Report
from imgforge.model.spec import Cluster
from imgforge.pipeline.foreign import verify_foreign
from imgforge.report import json_format


@click.command("verify")
@options.tags
@click.option("--image", metavar="REF", help="Check this image, whoever built it. Needs no matrix.")
@click.option("--cluster", metavar="NAME", help="Judge by this profile: built in, or the matrix's.")
@options.as_json
@click.pass_obj
def command(
    file: Path, tags: tuple[str, ...], image: str | None, cluster: str | None, as_json: bool
) -> int:
    """Check images in containers that have no network. Needs no GPU or RDMA card."""
    if image and tags:
        raise click.UsageError("give either TAGs of the matrix or --image, not both")
    reports = []
    for report in _reports(file, tags, image, _profile(file, cluster) if cluster else None):
        reports.append(report)
        if not as_json:
            running.show(report)
    if as_json:
        options.print_json([json_format.dump(report) for report in reports])
    return 0 if all(report.passed for report in reports) else 1


def _reports(
    file: Path, tags: tuple[str, ...], image: str | None, cluster: Cluster | None
) -> Iterator[Report]:
    if image:
        yield verify_foreign(Engine.connect(), image, cluster, Console())
        return
    runner, specs = running.start(file, tags)
    for spec in specs:
        yield runner.verify(spec, cluster)


def _profile(file: Path, name: str) -> Cluster:
    known = builtin_clusters()
    if name not in known and file.exists():
        known = load(file).clusters
    if name not in known:
        near = difflib.get_close_matches(name, known, 1) or sorted(known)
        raise InputError(
            f"there is no cluster named {name!r}",
            fix=f"use {', '.join(near)}, or describe it under `clusters` in {file}",
        )
    return known[name]
