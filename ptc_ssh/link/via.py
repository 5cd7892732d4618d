"""A helper behind a launcher such as `srun`. Its channel is an operation of a first helper, so it resumes with that."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ptc_ssh.config.models import BackendConfig, SandboxPolicy
from ptc_ssh.errors import BootstrapError, PtcError, PythonNotFoundError
from ptc_ssh.link.call import Call
from ptc_ssh.transport.base import Channel, Receiver

if TYPE_CHECKING:
    from ptc_ssh.link.link import Link

_STDOUT, _STDERR, _STDIN = 1, 2, 3
_UNCONFINED = SandboxPolicy(mode="danger-full-access")


def outer_config(config: BackendConfig) -> BackendConfig:
    """The first helper runs only the launcher, which is the user's own command and needs the user's own rights."""
    changes = {"via": (), "workspace": "~", "sandbox": _UNCONFINED, "setup": None, "python": config.via_python}
    return config.model_copy(update=changes)


class _Channel:
    def __init__(self, call: Call, patience: float) -> None:
        self._call = call
        self._patience = patience

    def write(self, data: bytes) -> None:
        self._call.write_nowait(_STDIN, data)

    def close(self) -> None:
        if not self._call.done:
            self._call.end(_STDIN)
            # A launcher that is still waiting in a queue does not notice the end of its input.
            asyncio.get_running_loop().call_later(self._patience, self._call.cancel)


class ViaTransport:
    resumable = False

    def __init__(self, outer: "Link", launcher: Sequence[str]) -> None:
        self.name = f"{outer.name} (via {launcher[0]})" if launcher else outer.name
        self._outer = outer
        self._launcher = launcher
        self._watchers: set[asyncio.Task[None]] = set()

    async def open(self, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        params = {"words": list(self._launcher), "command": command}
        try:
            call = await self._outer.open("helper.via.launch", params, policy=_UNCONFINED).__aenter__()
        except PythonNotFoundError as error:
            raise BootstrapError(
                f"{error} For this first helper, which runs `via`, the setting is `via_python` "
                "and the command takes --no-via."
            ) from None
        call.write_nowait(_STDIN, stdin)
        call.on_data(_STDOUT, receiver.stdout_received)
        call.on_data(_STDERR, receiver.stderr_received)
        watcher = asyncio.create_task(self._watch(call, receiver))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        return _Channel(call, self._outer.config.grace_ms / 1000)

    def drop(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()

    async def aclose(self) -> None:
        await self._outer.aclose()
        await self.release()

    async def release(self) -> None:
        """End the launchers, and leave the first helper running."""
        self.drop()
        await asyncio.gather(*self._watchers, return_exceptions=True)

    async def _watch(self, call: Call, receiver: Receiver) -> None:
        status = None
        try:
            status = int(await call.result())
        except OSError as error:
            receiver.stderr_received(f"{error.filename}: {error.strerror}".encode())
            status = 127
        except (PtcError, TypeError, ValueError) as error:
            receiver.stderr_received(str(error).encode())
        finally:
            call.abandon()
            receiver.channel_closed(status)
