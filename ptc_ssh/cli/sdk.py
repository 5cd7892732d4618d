"""`ptc-ssh sdk`: the declarations that a model writes its programs against."""

from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import language_option, tools_option, with_mcp_servers

if TYPE_CHECKING:
    from ptc_ssh.runtime.types import Language
    from ptc_ssh.tools.registry import ToolRegistry


@click.command("sdk")
@tools_option
@language_option
@backend_options
def command(options: BackendOptions, registry: "ToolRegistry", language: "Language") -> None:
    """Print the typed declarations of the tools. It needs no backend."""
    from ptc_ssh.tools.sdk import sdk_text

    async def main() -> None:
        async with with_mcp_servers(registry, options):
            click.echo(sdk_text(registry.view(), language), nl=False)

    run_async(main())
