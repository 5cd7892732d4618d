"""`ptc-ssh provision`: put a program on a host that lacks it."""

from pathlib import Path
from typing import Any

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.progress import progress_bar
from ptc_ssh.provision.catalogue import PROGRAMS


@click.command("provision")
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(PROGRAMS)))
@click.option(
    "--archive",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Send this tar archive in place of conda-forge's build.",
)
@click.option("--sha256", metavar="HEX", help="Refuse the archive unless it has this digest.")
@click.option("--force", is_flag=True, help="Replace what was provisioned before.")
@click.option("--no-via", is_flag=True, help="Provision the host that ssh reaches, not what is behind `via`.")
@backend_options
def command(options: BackendOptions, names: tuple[str, ...], no_via: bool, **source: Any) -> None:
    """Put Python, Node, ripgrep or bubblewrap in ~/.local/share/ptc-ssh on the host.

    This machine fetches the program. The host needs no root, internet or Python.
    """
    if source["archive"] and len(names) > 1:
        raise click.UsageError("--archive is for one program at a time.")
    if source["sha256"] is not None and not source["archive"]:
        raise click.UsageError("--sha256 goes with --archive; conda-forge's packages are always checked.")
    run_async(_provision(options, names, no_via, source))


async def _provision(options: BackendOptions, names: tuple[str, ...], no_via: bool, source: dict[str, Any]) -> None:
    from ptc_ssh.link.link import Link
    from ptc_ssh.provision.install import install

    config = options.config(via=()) if no_via else options.config()
    link = Link(config)
    try:
        for name in names:
            with progress_bar() as show:
                done = await install(link.transport, config, name, progress=show, **source)
            if done.version is None:
                click.echo(f"{name} is already on {link.name} at {done.path}; --force replaces it.")
            else:
                click.echo(f"Installed {name} on {link.name} at {done.path} ({done.version}).")
    finally:
        await link.aclose()
