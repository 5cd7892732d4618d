"""`ptc-ssh exec`: one command on the host, as if it ran here."""

import os
import signal
from functools import partial
from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import explain_denial

if TYPE_CHECKING:
    from ptc_ssh.services.process import Process

_INTERRUPTED = 128 + signal.SIGINT


def _assignments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value or value.startswith("="):
            raise click.BadParameter(f"{value!r} is not NAME=VALUE")
    return dict(value.split("=", 1) for value in values)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("-C", "--cwd", default=".", metavar="DIR", help="Where to run, relative to the workspace.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", callback=_assignments, help="Set a variable.")
@click.option("-n", "--no-stdin", is_flag=True, help="Give the command an empty stdin and leave ours unread.")
@click.argument("argv", nargs=-1, required=True)
@backend_options
def command(options: BackendOptions, cwd: str, env: dict[str, str], no_stdin: bool, argv: tuple[str, ...]) -> None:
    """Run a command on the host, in the sandbox, with no deadline.

    No shell reads ARGV. Output streams, stdin and Ctrl-C are passed on, and the exit status is the command's. A second
    Ctrl-C ends the command and all that it started.
    """
    if not argv[0]:
        raise click.UsageError("ARGV must start with a program's name")
    run_async(_execute(options, argv, cwd, env, no_stdin))


async def _execute(
    options: BackendOptions, argv: tuple[str, ...], cwd: str, env: dict[str, str], no_stdin: bool
) -> int:
    from ptc_ssh.services.process_types import SpawnSpec
    from remote_bootstrap.processes.lookup import SHELL_STATUS

    async with options.connect() as backend:
        spec = SpawnSpec(
            argv=argv,
            cwd=cwd,
            env=env,
            stdin="ignore" if no_stdin else "inherit",
            stdout="inherit",
            stderr="inherit",
            grace_ms=backend.config.grace_ms,
        )
        try:
            async with backend.subprocess.spawn(spec) as process:
                return await _wait(process)
        except OSError as error:
            status = SHELL_STATUS.get(getattr(error, "code", ""))
            if status is None:
                raise
            click.echo(f"ptc-ssh: {error.strerror}", err=True)
            return status


async def _wait(process: "Process") -> int:
    import asyncio

    import anyio

    loop, interrupts = asyncio.get_running_loop(), asyncio.Semaphore(0)

    async def pass_on_interrupts() -> None:
        await interrupts.acquire()
        tasks.start_soon(partial(process.send_signal, signal.SIGINT, group=True))
        await interrupts.acquire()
        loop.add_signal_handler(signal.SIGINT, os._exit, _INTERRUPTED)  # The host's lease then does the cleaning.
        tasks.cancel_scope.cancel()

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGINT, interrupts.release)
    status = _INTERRUPTED
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(pass_on_interrupts)
        done = await process.result()
        status = done.status
        explain_denial(done.sandbox)
        tasks.cancel_scope.cancel()
    return status
