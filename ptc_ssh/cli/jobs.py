"""`ptc-ssh jobs`: the host's detached jobs."""

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import printable


@click.group("jobs")
def command() -> None:
    """List, read and end detached jobs, which outlive the client that started them."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@backend_options
def list_jobs(options: BackendOptions, as_json: bool) -> None:
    """Show each job and its command, finished ones included."""
    run_async(_list(options, as_json))


@command.command()
@click.argument("job_id")
@click.option("--offset", type=click.IntRange(0, 2**53), default=0, metavar="N", help="Start at this byte.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends, and exit with its status.")
@backend_options
def output(options: BackendOptions, job_id: str, offset: int, follow: bool) -> None:
    """Print a job's output."""
    run_async(_output(options, job_id, offset, follow))


@command.command()
@click.argument("job_id")
@backend_options
def kill(options: BackendOptions, job_id: str) -> None:
    """End a job and all that it started."""
    run_async(_kill(options, job_id))


async def _list(options: BackendOptions, as_json: bool) -> int:
    import json
    import time

    async with options.connect() as backend:
        jobs = await backend.subprocess.jobs.list()
    if as_json:
        click.echo(json.dumps([job.model_dump(exclude={"warning"}) for job in jobs]))
        return 0
    if not jobs:
        click.echo("No detached jobs.", err=True)
        return 0
    rows = [("ID", "STATUS", "STARTED", "DIRECTORY", "COMMAND")]
    for job in jobs:
        status = f"{job.status} ({job.detail})" if job.detail and job.status != "failed" else job.status
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.started_at / 1000))
        rows.append((printable(job.id), printable(status), started, printable(job.cwd), printable(job.label)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    return 0


async def _output(options: BackendOptions, job_id: str, offset: int, follow: bool) -> int:
    from ptc_ssh.services.process_streams import write_own
    from ptc_ssh.services.process_types import Exit

    async with options.connect() as backend:
        async with backend.subprocess.jobs.output(job_id, offset=offset, follow=follow) as pieces:
            async for piece in pieces:
                if piece.offset > offset:
                    click.echo(f"ptc-ssh: the log no longer holds bytes {offset} to {piece.offset}", err=True)
                if not await write_own(1, piece.data):
                    return Exit(exit_code=None, signal="SIGPIPE").status
                offset = piece.offset + len(piece.data)
        if not follow:
            return 0
        job = await backend.subprocess.jobs.wait(job_id)
    if job.status == "failed":
        click.echo(f"ptc-ssh: {job_id} failed: {printable(job.detail or '')}", err=True)
        return 1
    return Exit(exit_code=job.exit_code, signal=job.signal).status


async def _kill(options: BackendOptions, job_id: str) -> int:
    async with options.connect() as backend:
        job = await backend.subprocess.jobs.kill(job_id)
    click.echo(printable(f"{job.id} {job.status}" + (f" ({job.detail})" if job.detail else "")))
    return 0 if job.finished_at else 1
