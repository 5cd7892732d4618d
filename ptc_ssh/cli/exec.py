"""`ptc-ssh exec`: one command on the host, as if it ran here."""

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async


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
    import asyncio
    import signal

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
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        passed_on: list[asyncio.Task[None]] = []
        try:
            async with backend.subprocess.spawn(spec) as process:

                def interrupt() -> None:
                    loop.add_signal_handler(signal.SIGINT, task.cancel)
                    passed_on.append(asyncio.create_task(process.send_signal("SIGINT", group=True)))

                loop.add_signal_handler(signal.SIGINT, interrupt)
                done = await process.result()
        except OSError as error:
            status = SHELL_STATUS.get(getattr(error, "code", ""))
            if status is None:
                raise
            click.echo(f"ptc-ssh: {error.strerror}", err=True)
            return status
        finally:
            for sending in passed_on:
                sending.cancel()
    return done.status
