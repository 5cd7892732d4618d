"""The click group that leads to the subcommands."""

import gc
import importlib

import click

from ptc_ssh.cli import COMMANDS, HELP, HELP_OPTIONS


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.set_threshold(1_000_000)  # What imports make lasts, so collecting it only slows the start.
        command: click.Command = importlib.import_module(f"ptc_ssh.cli.{cmd_name}").command
        return command

    def get_help(self, ctx: click.Context) -> str:
        return HELP


@click.group("ptc-ssh", cls=_Commands, context_settings={"help_option_names": HELP_OPTIONS})
@click.version_option(package_name="ptc-ssh")
def group() -> None:
    pass
