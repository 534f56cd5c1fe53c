import click

from imgforge.model.bundled import SCHEMA


@click.command("schema")
def command() -> None:
    """Print the matrix's JSON Schema, for an editor."""
    click.echo(SCHEMA.read_text(encoding="utf-8"), nl=False)
