"""`ptc-ssh run`: one program, with the built-in tools and the user's own."""

import json
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import explain_denial, language_option, terminal_approver, tools_option, with_mcp_servers

if TYPE_CHECKING:
    from ptc_ssh.runtime.types import Language, RunResult
    from ptc_ssh.tools.registry import ToolRegistry

_TYPESCRIPT_SUFFIXES = (".ts", ".mts", ".js", ".mjs")


@click.command("run")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("-c", "--code", metavar="CODE", help="The program itself, in place of FILE.")
@language_option
@tools_option
@click.option("--timeout-ms", type=click.IntRange(min=1), metavar="N", help="The deadline. [default: from the config]")
@click.option("--json", "as_json", is_flag=True, help="Print logs, value, error and sandbox as one JSON object.")
@backend_options
def command(
    file: BinaryIO | None,
    code: str | None,
    language: Language,
    registry: ToolRegistry,
    timeout_ms: int | None,
    as_json: bool,
    options: BackendOptions,
) -> None:
    """Run a program on the host. FILE holds it, or - for standard input.

    Logs are printed as they come, then the value as JSON. A .ts or .js file runs as TypeScript.
    """
    if file is not None and code is None:
        program = _read(file)
        chosen = click.get_current_context().get_parameter_source("language") != click.core.ParameterSource.DEFAULT
        if not chosen and file.name.lower().endswith(_TYPESCRIPT_SUFFIXES):
            language = "typescript"
    elif code is not None and file is None:
        program = code
    else:
        raise click.UsageError("give the program once: as FILE, as -c CODE, or as - for standard input")

    async def main() -> int:
        backend = options.connect()
        backend.runtime(language)
        async with backend, with_mcp_servers(registry, options):
            # Imported while the host starts the program's process.
            from ptc_ssh.runtime.types import Omitted
            from ptc_ssh.session.session import Session

            async with Session(backend, registry, language=language, approver=terminal_approver()) as session:
                on_log = None if as_json else _show
                result = await session.run_code(program, timeout_ms=timeout_ms or Omitted.OMITTED, on_log=on_log)
        if as_json:
            _show(json.dumps(_as_json(result), ensure_ascii=False))
        elif result.error:
            click.echo(f"{result.error.kind}: {result.error.message}", err=True)
            explain_denial(result.sandbox)
        elif result.has_value:
            _show(json.dumps(result.value, ensure_ascii=False))
        return 1 if result.error else 0

    run_async(main())


def _read(file: BinaryIO) -> str:
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(f"{file.name} is not UTF-8 (at byte {error.start}); save it as UTF-8") from None


def _show(line: str) -> None:
    click.echo(line, color=True)  # without `color`, click would strip a program's escape sequences


def _as_json(result: "RunResult") -> dict[str, Any]:
    report: dict[str, Any] = {"logs": result.logs}
    if result.error:
        report["error"] = vars(result.error)
    elif result.has_value:
        report["value"] = result.value
    return {**report, "sandbox": {key: fact for key, fact in vars(result.sandbox).items() if fact is not None}}
