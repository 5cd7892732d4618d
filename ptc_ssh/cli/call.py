"""`ptc-ssh call`: one tool call, as a model would make it."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import language_option, terminal_approver, tools_option, with_mcp_servers

if TYPE_CHECKING:
    from ptc_ssh.runtime.types import Language
    from ptc_ssh.tools.registry import ToolRegistry


def _parse(_: click.Context, __: click.Parameter, text: str) -> dict[str, Any]:
    import json

    try:
        arguments = json.loads(sys.stdin.buffer.read() if text == "-" else text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise click.BadParameter("""it must be an object, such as '{"file_path": "README.md"}'""")
    return arguments


@click.command("call")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON | -]", default="{}", callback=_parse)
@click.option("--json", "as_json", is_flag=True, help="Print the value or the error as JSON.")
@tools_option
@language_option
@backend_options
def command(
    options: BackendOptions,
    tool: str,
    arguments: dict[str, Any],
    as_json: bool,
    registry: "ToolRegistry",
    language: "Language",
) -> None:
    """Call one tool, and print what a model would see.

    Each call is a session of its own: it needs no read before an edit, and cannot open a terminal or start a job that
    is not detached. `ptc-ssh sdk` lists the tools.
    """
    run_async(_call(options, tool, arguments, as_json, registry, language))


async def _call(
    options: BackendOptions,
    tool: str,
    arguments: dict[str, Any],
    as_json: bool,
    registry: "ToolRegistry",
    language: "Language",
) -> int:
    from ptc_ssh.link import codec
    from ptc_ssh.session.session import Session

    async with (
        options.connect() as backend,
        nullcontext() if tool in registry.tools else with_mcp_servers(registry, options),
        Session(backend, registry, language=language, approver=terminal_approver(), one_shot=True) as session,
    ):
        result = await session.call(tool, arguments)
    if as_json:
        error = result.error
        outcome = {"error": {"code": error.code, "message": error.message}} if error else {"value": result.value}
        click.echo(codec.dumps({"isError": result.is_error, **outcome, "text": result.text}))
    else:
        click.echo(result.text.removesuffix("\n"), err=result.is_error)
    return int(result.is_error)
