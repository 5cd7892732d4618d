"""The same helper on this machine, behind pipes."""

import asyncio
import os
from typing import Any

from ptc_ssh.transport.base import Channel, Receiver

# As little as a login over SSH would start with: the client's environment is not the host's.
_INHERITED = ("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


class _Process(asyncio.SubprocessProtocol):
    transport: asyncio.SubprocessTransport

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.gone = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._stdin: asyncio.WriteTransport = transport.get_pipe_transport(0)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._receiver.stdout_received if fd == 1 else self._receiver.stderr_received)(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport.close()
        self.gone.set()
        self._receiver.channel_closed(self.transport.get_returncode())

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    def close(self) -> None:
        self._stdin.close()


class LocalTransport:
    name = "local"
    resumable = False

    def __init__(self) -> None:
        self._processes: list[_Process] = []

    async def open(self, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # A session of its own, so that Ctrl-C reaches the client alone, which then cleans up in order.
        _, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Process(receiver), "/bin/sh", "-c", command, env=env, start_new_session=True
        )
        self._processes = [*(old for old in self._processes if not old.gone.is_set()), process]
        process.write(stdin)
        return process

    def drop(self) -> None:
        for process in self._processes:
            process.close()

    async def aclose(self) -> None:
        self.drop()
        for process in self._processes:
            try:
                async with asyncio.timeout(5):
                    await process.gone.wait()
            except TimeoutError:
                process.transport.close()
