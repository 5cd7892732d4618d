"""The `ptc-ssh` command. A subcommand's module is loaded only when it runs, which keeps start-up short."""

import gc
import importlib

import click

_COMMANDS = {
    "demo": "Run the main job over a throwaway loopback SSH server.",
    "run": "Run a program on the host, with tools.",
    "exec": "Run a command on the host, in the sandbox.",
    "call": "Call one tool.",
    "sdk": "Print the declarations that a model is shown.",
    "push": "Copy a file or a tree to the host.",
    "pull": "Copy a file or a tree from the host.",
    "jobs": "List, read and end detached jobs.",
    "mcp": "Serve the tools to an MCP client on stdio.",
    "doctor": "Check the connection, the interpreters and the sandbox.",
    "provision": "Put Python, Node, ripgrep or bubblewrap on the host.",
    "config": "Show the effective settings.",
    "log": "Show an event log as a tree of calls.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.set_threshold(1_000_000)  # What imports make lasts, so collecting it only slows the start.
        command: click.Command = importlib.import_module(f"ptc_ssh.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group("ptc-ssh", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ptc-ssh")
def main() -> None:
    """Let an AI agent work on a remote host over SSH.

    Choose the host after the command, with -b HOST:DIR, or set PTC_SSH_BACKEND.
    """
