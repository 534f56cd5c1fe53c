from pathlib import Path
from typing import Any

import click

from imgforge.cli import options, running
from imgforge.cli.console import Console
from imgforge.lock.session import Session
from imgforge.model.errors import ImageError, ImgforgeError
from imgforge.pipeline.lineage import with_parents
from imgforge.pipeline.runner import Policy
from imgforge.report import json_format


@click.command("build")
@options.tags
@click.option("--locked", is_flag=True, help="Refuse a lock that is missing or stale.")
@click.option("--offline", is_flag=True, help="Use nothing but the cache and the engine.")
@click.option(
    "--bundle",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Build from what `fetch --bundle` wrote, with --offline and --locked. "
    "If there is no matrix, unpack the bundle's.",
)
@click.option("--push", is_flag=True, help="Publish the images once all have been verified.")
@options.repository
@click.option("--keep-going", is_flag=True, help="Go on after an image fails; push the others.")
@click.option(
    "--relock-missing",
    is_flag=True,
    help="If the mirror has dropped a locked Debian package, build with its current packages "
    "and keep that lock under .imgforge/.",
)
@options.gpus
@options.junit
@options.as_json
@click.pass_obj
def command(
    file: Path,
    tags: tuple[str, ...],
    locked: bool,
    offline: bool,
    bundle: Path | None,
    push: bool,
    repository: str | None,
    keep_going: bool,
    relock_missing: bool,
    gpus: bool | None,
    junit: Path | None,
    as_json: bool,
) -> int:
    """Bring the lock up to date, then render, fetch, build and verify."""
    if bundle and relock_missing:
        raise click.UsageError("--bundle builds exactly what is locked, so it cannot relock")
    locked, offline = locked or bool(bundle), offline or bool(bundle)
    if locked and relock_missing:
        raise click.UsageError("--locked and --relock-missing contradict each other")
    if offline and push:
        raise click.UsageError(
            "--push needs the network; build --offline, then run `imgforge push`"
        )
    if bundle:
        from imgforge.pipeline.bundle.reading import take_in  # slow to import

        bundled = take_in(bundle, file, Session(progress=Console(), offline=True))
        tags = tags or bundled
    runner, specs = running.start(file, tags, offline=offline, gpus=gpus)
    target = running.destination(runner.project.matrix, repository) if push else None
    say = runner.session.progress.say
    results: dict[str, dict[str, Any]] = {}
    reports = []
    exit_code = 0
    for spec in with_parents(runner.project.matrix, specs):
        try:
            if spec.base.kind == "image" and not results[spec.base.name]["passed"]:
                raise ImageError(f"{spec.tag} was not built: its base, {spec.base.name}, failed")
            report = runner.build(spec, Policy(locked, relock_missing))
        except ImgforgeError as error:
            say(str(error))
            results[spec.tag] = {"tag": spec.tag, "passed": False, "error": str(error)}
            exit_code = exit_code or error.exit_code
        else:
            reports.append(report)
            results[spec.tag] = json_format.dump(report)
            exit_code = exit_code or (0 if report.passed else ImageError.exit_code)
            if not as_json:
                running.show(report)
        if exit_code and not keep_going:
            break
    running.write_junit(junit, reports)
    passed = [spec for spec in specs if results.get(spec.tag, {}).get("passed")]
    if target and ((exit_code and not keep_going) or not passed):
        say("nothing was pushed")
    elif target:
        for spec in passed:
            results[spec.tag]["pushed"] = str(runner.push(spec, target))
            if not as_json:
                click.echo(results[spec.tag]["pushed"])
    if as_json:
        options.print_json(list(results.values()))
    return exit_code
