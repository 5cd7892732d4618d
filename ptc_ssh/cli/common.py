"""What the commands share: choosing the backend, and ending with one line and the right status."""

import functools
import gc
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ptc_ssh.errors import ConfigError, ConnectError, LinkLostError, PtcError

if TYPE_CHECKING:
    from ptc_ssh.backend import Backend
    from ptc_ssh.config.models import BackendConfig

_MODES = ("read-only", "workspace-write", "danger-full-access")
_STARTING_S = 3
_TARGETS = "HOST:DIR, ssh://HOST/DIR, local, or a profile's name."


@dataclass(frozen=True)
class BackendOptions:
    target: str | None
    ssh_config: str | None
    sandbox: str | None
    config_file: str | None

    def config(self, **fields: Any) -> "BackendConfig":
        from ptc_ssh.config.load import resolve_config

        given = {"ssh_config": self.ssh_config, "sandbox": self.sandbox, **fields}
        return resolve_config(self.target, config_file=self.config_file, **given)

    def connect(self, **fields: Any) -> "Backend":
        from ptc_ssh.backend import Backend

        return Backend(self.config(**fields))


def backend_options(command: Callable[..., Any], *, several: bool = False) -> Callable[..., Any]:
    """Add the options that choose a backend, and pass them on as `options`: with `several`, one for each -b."""

    @click.option("-b", "--backend", metavar="TARGET", multiple=several, help=_TARGETS)
    @click.option("-F", "--ssh-config", metavar="FILE", help="Use this ssh_config, as `ssh -F` does.")
    @click.option("--sandbox", type=click.Choice(_MODES), help="The sandbox mode.")
    @click.option("--config", "config_file", metavar="FILE", help="Use this config file.")
    @functools.wraps(command)
    def with_options(
        backend: Any, ssh_config: str | None, sandbox: str | None, config_file: str | None, **rest: Any
    ) -> Any:
        targets = (backend or [None]) if several else [backend]
        options = [BackendOptions(target, ssh_config, sandbox, config_file) for target in targets]
        try:
            return command(options=options if several else options[0], **rest)
        except PtcError as error:
            fail(error)

    return with_options


def run_async(work: Coroutine[Any, Any, int | None]) -> NoReturn:
    """Exit with the status that `work` returns. Ctrl-C, SIGTERM and a hang-up cancel it, so that it cleans up."""
    import asyncio

    caught: list[int] = []

    async def guarded() -> int | None:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
        loop.call_later(_STARTING_S, _collect_from_now)

        def stop(number: int) -> None:
            if caught:  # Asked twice: the host's lease will do the cleaning.
                os._exit(128 + number)
            caught.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, stop, number)
        return await task

    try:
        status = asyncio.run(guarded())
    except asyncio.CancelledError:
        if not caught:
            raise
        status = 128 + caught[0]
    except Exception as error:
        if not isinstance(_first(error), PtcError | OSError):
            raise
        fail(_first(error))
    gc.freeze()  # Python would spend a tenth of a second collecting what the end of the process frees anyway.
    sys.exit(status or 0)


def fail(error: BaseException) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    click.echo(f"ptc-ssh: {message}", err=True)
    sys.exit(255 if isinstance(error, ConnectError | LinkLostError) else 2 if isinstance(error, ConfigError) else 1)


def _collect_from_now() -> None:
    """A command that lasts must collect its garbage, but need not look through what its imports made."""
    gc.freeze()
    gc.set_threshold(100_000)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
