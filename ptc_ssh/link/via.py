"""A helper behind a launcher such as `srun`. Its channel is an operation of a first helper, so it resumes with that."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ptc_ssh.config.models import BackendConfig, SandboxPolicy
from ptc_ssh.errors import PtcError
from ptc_ssh.link.call import Call
from ptc_ssh.transport.base import Channel, Receiver

if TYPE_CHECKING:
    from ptc_ssh.link.link import Link

_STDOUT, _STDERR, _STDIN = 1, 2, 3


def outer_config(config: BackendConfig) -> BackendConfig:
    """The first helper runs only the launcher, which is the user's own command and needs the user's own rights."""
    unconfined = SandboxPolicy(mode="danger-full-access")
    changes = {"via": (), "workspace": "~", "sandbox": unconfined, "setup": None, "python": config.via_python}
    return config.model_copy(update=changes)


class _Channel:
    def __init__(self, call: Call) -> None:
        self._call = call

    def write(self, data: bytes) -> None:
        self._call.write_nowait(_STDIN, data)

    def close(self) -> None:
        self._call.end(_STDIN)


class ViaTransport:
    resumable = False

    def __init__(self, outer: "Link", launcher: Sequence[str]) -> None:
        self.name = f"{outer.name} (via {launcher[0]})"
        self._outer = outer
        self._launcher = launcher
        self._watchers: set[asyncio.Task[None]] = set()

    async def open(self, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        call = await self._outer.open(
            "helper.via.launch", {"argv": [*self._launcher, "sh", "-c", command]}
        ).__aenter__()
        call.write_nowait(_STDIN, stdin)
        call.on_data(_STDOUT, receiver.stdout_received)
        call.on_data(_STDERR, receiver.stderr_received)
        watcher = asyncio.create_task(self._watch(call, receiver))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        return _Channel(call)

    def drop(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()

    async def aclose(self) -> None:
        await self._outer.aclose()
        await asyncio.gather(*self._watchers, return_exceptions=True)

    async def _watch(self, call: Call, receiver: Receiver) -> None:
        status = None
        try:
            status = int(await call.result())
        except OSError as error:
            receiver.stderr_received(f"{self._launcher[0]}: {error.strerror}".encode())
            status = 127
        except (PtcError, TypeError, ValueError) as error:
            receiver.stderr_received(str(error).encode())
        finally:
            call.abandon()
            receiver.channel_closed(status)
