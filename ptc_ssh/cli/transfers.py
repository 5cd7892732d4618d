"""What `push` and `pull` share."""

from typing import TYPE_CHECKING, Any, Literal

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.progress import progress_bar
from ptc_ssh.cli.sessions import printable

if TYPE_CHECKING:
    from ptc_ssh.services.file_types import Progress


def transfer_command(name: str, method: Literal["upload", "download"], summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\n{_RULES}", short_help=summary)
    @click.argument("source", metavar="SRC")
    @click.argument("destination", metavar="DST")
    @click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out what matches. May be repeated.")
    @backend_options
    def command(options: BackendOptions, **arguments: Any) -> None:
        run_async(_transfer(options, method, **arguments))

    return command


_RULES = (
    "The copy is named DST, and a folder is merged into one that is there. If DST is . or ends in a slash, "
    "the copy goes inside it, and a SRC that ends in a slash stands for its contents. "
    "Files with the same size and time are skipped."
)


async def _transfer(options: BackendOptions, method: str, source: str, destination: str, exclude: list[str]) -> int:
    async with options.connect() as backend:
        with progress_bar() as show:

            def progress(so_far: "Progress") -> None:
                show(source, so_far.bytes, so_far.total_bytes)

            result = await getattr(backend.fs, method)(source, destination, exclude=exclude, progress=progress)
    for line in result.skipped:
        click.echo(f"skipped {printable(line)}", err=True)
    click.echo(f"{result.files:,} copied ({result.bytes:,} bytes), {result.unchanged:,} unchanged")
    return 0
