"""The `ptc-ssh` command. click and a subcommand's module load only when they are needed, which keeps start-up short."""

import os
import sys

COMMANDS = {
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
HELP_OPTIONS = ["-h", "--help"]
HELP = """Usage: ptc-ssh [OPTIONS] COMMAND [ARGS]...

  Let an AI agent work on a remote host over SSH.

  Choose the host after the command, with -b HOST:DIR, or set PTC_SSH_BACKEND.

Options:
  --version   Show the version and exit.
  -h, --help  Show this message and exit.

Commands:
""" + "\n".join(f"  {name:<9}  {summary}" for name, summary in COMMANDS.items())


def main() -> None:
    if len(sys.argv) == 2 and sys.argv[1] in HELP_OPTIONS:
        try:
            os.write(1, f"{HELP}\n".encode())
        except BrokenPipeError:
            sys.exit(1)
    else:
        from ptc_ssh.cli.group import group

        group(prog_name="ptc-ssh")
