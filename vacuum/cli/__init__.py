"""The `vacuum` command. Subcommand NAME is `command` in the module NAME, imported only when used."""

import importlib
import pkgutil
from typing import Any, override

import click

from vacuum import __version__
from vacuum.errors import VacuumError


class _Subcommands(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (VacuumError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="htcondor-vacuum")
def main() -> None:
    """Run experiments' virtual machines and containers on an HTCondor pool while they have work."""
