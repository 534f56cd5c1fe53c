"""A group whose commands are modules, each imported only when it runs."""

import importlib
from collections.abc import Mapping

import click


def lazy_group(package: str, summaries: Mapping[str, str]) -> type[click.Group]:
    class Commands(click.Group):
        def list_commands(self, ctx: click.Context) -> list[str]:
            return list(summaries)

        def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
            if cmd_name not in summaries:
                return None
            command: click.Command = importlib.import_module(f"{package}.{cmd_name}").command
            return command

        def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            with formatter.section("Commands"):
                formatter.write_dl(list(summaries.items()))

    return Commands
