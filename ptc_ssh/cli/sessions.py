"""What the commands that open a session share."""

import sys
from contextlib import AbstractAsyncContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import BackendOptions

if TYPE_CHECKING:
    from ptc_ssh.services.sandbox import SandboxFacts
    from ptc_ssh.tools.decisions import ApprovalRequest, Approver
    from ptc_ssh.tools.registry import ToolRegistry

_MODULE = "ptc_ssh_user_tools"


def _load_registry(_: click.Context, __: click.Parameter, path: Path | None) -> "ToolRegistry":
    import types

    from ptc_ssh.tools.registry import ToolRegistry

    if path is None:
        return ToolRegistry()
    # As for a script, its neighbours can be imported. Pydantic finds a model's annotations through `sys.modules`.
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    module.__file__ = str(path)
    sys.path.append(str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):  # Stdout is for JSON, or for an MCP client.
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        import traceback

        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise click.BadParameter(f"{where}: {type(error).__name__}: {error}") from None
    registry = getattr(module, "registry", None)
    if not isinstance(registry, ToolRegistry):
        raise click.BadParameter(f"{path} must set `registry = ptc_ssh.ToolRegistry()` and register its tools there.")
    return registry


tools_option = click.option(
    "--tools",
    "registry",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load_registry,
    metavar="FILE.py",
    help="A Python file with a `registry` of local tools.",
)

language_option = click.option(
    "--lang",
    "language",
    type=click.Choice(["python", "typescript"]),
    default="python",
    show_default=True,
    help="The language of programs.",
)


def with_mcp_servers(registry: "ToolRegistry", options: BackendOptions) -> AbstractAsyncContextManager[object]:
    """Mounts the config file's MCP servers. With none there, the SDK is not loaded, nor needed."""
    from ptc_ssh.config.file import read_config_file

    if not read_config_file(options.config_file).mcp_servers:
        return nullcontext()
    from ptc_ssh.integrations.mcp import mount_configured

    return mount_configured(registry, options.config_file)


def printable(text: str) -> str:
    """Text from a model or the host on one line, so that it cannot draw on the user's terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def explain_denial(sandbox: "SandboxFacts") -> None:
    if sandbox.advice:
        click.echo(f"ptc-ssh: the {sandbox.mode} sandbox may be the cause. {printable(sandbox.advice)}", err=True)


def terminal_approver() -> "Approver | None":
    """Asks the user, if there is one at the terminal."""
    return _ask if sys.stdin.isatty() and sys.stderr.isatty() else None


async def _ask(request: "ApprovalRequest") -> bool:
    import asyncio
    import json
    import os
    import termios

    # Read on the loop: a thread blocked on the terminal would outlive a deadline, and hold up the exit.
    loop, fd, typed = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    termios.tcflush(fd, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    call = f"{request.name} {json.dumps(request.arguments, ensure_ascii=False)}"
    lines = [printable(line) for line in (call, request.reason) if line]
    click.echo("\n".join([*lines, "Allow? [y/N] "]), err=True, nl=False)
    loop.add_reader(fd, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(fd)
    return os.read(fd, 4096).strip().lower() in (b"y", b"yes")
