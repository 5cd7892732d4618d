"""`ptc-ssh mcp`: the tools, for any MCP client."""

import functools
import re
from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import language_option, tools_option, with_mcp_servers

if TYPE_CHECKING:
    from ptc_ssh.backend import Backend
    from ptc_ssh.runtime.types import Language
    from ptc_ssh.session.session import Session
    from ptc_ssh.tools.registry import ToolRegistry
    from ptc_ssh.tools.view import Mode


@click.command("mcp")
@click.option(
    "--mode",
    type=click.Choice(["both", "ptc", "native"]),
    help="ptc offers only run_code, and native all but run_code. [default: both]",
)
@click.option("--ask", metavar="TOOL", multiple=True, help="Ask before each call of TOOL, from a program too.")
@click.option("--deny", metavar="TOOL", multiple=True, help="Hide TOOL, from programs too.")
@click.option(
    "--patience-ms",
    type=click.IntRange(min=1),
    default=45_000,
    show_default=True,
    metavar="N",
    help="When a command or a program is handed back as still running. Keep it under the client's timeout.",
)
@tools_option
@language_option
@functools.partial(backend_options, several=True)
def command(
    options: list[BackendOptions],
    mode: "Mode | None",
    ask: tuple[str, ...],
    deny: tuple[str, ...],
    patience_ms: int,
    registry: "ToolRegistry",
    language: "Language",
) -> None:
    """Serve the tools to an MCP client on stdin and stdout. Repeat -b to serve several backends.

    A backend connects when one of its tools is first called.
    """
    import asyncio

    from ptc_ssh.integrations.mcp import serve_stdio
    from ptc_ssh.session.session import Session

    backends = _backends(options)
    registry.mode = mode or registry.mode

    async def main() -> None:
        async with with_mcp_servers(registry, options[0]):
            _govern(registry, ask, deny)
            sessions = {
                label: Session(backend, registry, language=language, patience_ms=patience_ms)
                for label, backend in backends.items()
            }
            try:
                await serve_stdio(sessions)
            finally:
                await asyncio.gather(*map(_close, sessions.values()))

    run_async(main())


def _backends(options: list[BackendOptions]) -> "dict[str, Backend]":
    """Each under its label: the name of its profile, or else of its host."""
    from ptc_ssh.backend import Backend
    from ptc_ssh.config.file import read_config_file
    from ptc_ssh.transport import no_prompts

    profiles, backends = read_config_file(options[0].config_file).backends, {}
    for each in options:
        config, name = each.config(), (each.target or "").partition(":")[0]
        label = re.sub(r"[^A-Za-z0-9_-]", "_", name if name in profiles else config.host or config.kind)[:32]
        if label in backends:
            raise click.UsageError(f"two backends would share the prefix {label}; give each a profile of its own")
        backends[label] = Backend(config, no_prompts)
    return backends


def _govern(registry: "ToolRegistry", ask: tuple[str, ...], deny: tuple[str, ...]) -> None:
    from ptc_ssh.errors import ConfigError
    from ptc_ssh.tools.decisions import Ask

    try:
        if ask:
            registry.pre_execute(lambda _: Ask(), tools=ask)
        if deny:
            registry.restrict(deny=deny)
    except ValueError as error:
        raise ConfigError(f"--ask or --deny: {error}") from None


async def _close(session: "Session") -> None:
    """Side by side, since a client gives its server only a few seconds to exit."""
    import asyncio

    await asyncio.gather(session.aclose(), session.backend.aclose())
