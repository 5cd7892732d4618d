"""`ptc-ssh demo`: the whole product on this machine, with no set-up."""

import os
import textwrap
from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import run_async

if TYPE_CHECKING:
    from ptc_ssh.config.models import BackendConfig
    from ptc_ssh.tools.events import Event

PROGRAM = """\
one = await tools.bash(command="printf CODE_ONE")
two = await tools.bash(command="printf CODE_TWO")
separator = await tools.separator()
print("two commands ran on the host, and one tool on the client")
return one["stdout"]["text"] + separator + two["stdout"]["text"]
"""


@click.command("demo")
def command() -> None:
    """Run a program over a throwaway loopback SSH server.

    The program calls `bash` twice on the host, and a tool that exists only in this process.
    """
    run_async(_demo())


async def _demo() -> int:
    from ptc_ssh.errors import SandboxUnavailableError
    from ptc_ssh.testing import LoopbackServer

    async with LoopbackServer() as server:
        click.echo("Started an SSH server on loopback, with fresh keys.")
        try:
            return await _run(server.config)
        except SandboxUnavailableError as error:
            click.echo(f"No sandbox works here, so this fixed program runs unconfined. In detail: {error}")
            return await _run(server.config, "danger-full-access")


async def _run(config: "BackendConfig", mode: str | None = None) -> int:
    from ptc_ssh.backend import connect
    from ptc_ssh.session.session import Session
    from ptc_ssh.tools.registry import ToolRegistry

    registry = ToolRegistry()

    @registry.tool
    async def separator() -> str:
        """What goes between the two halves."""
        click.echo(f"  (separator runs in the client, process {os.getpid()})")
        return "+"

    async with connect(config, sandbox=mode) as backend:
        facts = backend.sandbox
        held = f" on {facts.backend}, {facts.enforcement} enforcement" if facts.backend else ""
        click.echo(f"Connected. Sandbox: {facts.mode}{held}.")
        click.echo(f"\nProgram:\n{textwrap.indent(PROGRAM, '  ')}\nCalls and output:")
        async with Session(backend, registry, on_event=_show) as session:
            result = await session.run_code(PROGRAM, on_log=lambda line: click.echo(f"  printed: {line}"))
    click.echo(f"\nFailed: {result.error.message}" if result.error else f"\nResult: {result.value}")
    return int(result.error is not None)


def _show(event: "Event") -> None:
    if event.type == "tool/ptc-dispatch-start":
        arguments = ", ".join(f"{name}={value!r}" for name, value in event.data["arguments"].items())
        click.echo(f"  tools.{event.name}({arguments})")
