from pathlib import Path

import click

from imgforge.cli import options, running


@click.command("push")
@options.tags
@options.repository
@options.as_json
@click.pass_obj
def command(file: Path, tags: tuple[str, ...], repository: str | None, as_json: bool) -> None:
    """Publish the images that passed, and print the repository@digest to pin."""
    runner, specs = running.start(file, tags)
    target = running.destination(runner.project.matrix, repository)
    results = []
    for spec in specs:
        results.append({"tag": spec.tag, "pushed": str(runner.push(spec, target))})
        if not as_json:
            click.echo(results[-1]["pushed"])
    if as_json:
        options.print_json(results)
