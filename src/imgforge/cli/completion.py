import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete, add_completion_class


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """bash makes three words of `--cluster=NAME`, and click would take the = for the value."""
        words, incomplete = super().get_completion_args()
        return [word for word in words if word != "="], incomplete


SHELLS = {"bash": _Bash, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(SHELLS)))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, tags, clusters and checks.

    \b
    bash, in ~/.bashrc:    eval "$(imgforge completion bash)"
    zsh, after compinit:   eval "$(imgforge completion zsh)"
    fish, in config.fish:  imgforge completion fish | source
    """
    root = context.find_root().command
    click.echo(SHELLS[shell](root, {}, "imgforge", "_IMGFORGE_COMPLETE").source())
