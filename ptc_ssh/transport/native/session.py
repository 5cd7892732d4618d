"""One command on an asyncssh connection."""

import asyncio
from collections.abc import Callable

import asyncssh

from ptc_ssh.transport.base import Receiver
from ptc_ssh.transport.native.wire import Wire

# The link bounds what is in flight, so the window only has to stay out of its way.
WINDOW = 64 * 1024 * 1024
PACKET = 128 * 1024


class Session(asyncssh.SSHClientSession[bytes]):
    """A transport's `Channel`."""

    def __init__(self, wire: Wire, receiver: Receiver, on_end: Callable[[Session], None]) -> None:
        self.released = False
        self._wire = wire
        self._receiver = receiver
        self._on_end = on_end
        self._stdin = b""
        self._sent_early = 0
        self._started = False

    async def start(self, command: str, stdin: bytes) -> None:
        self._stdin = stdin
        await self._wire.create_session(lambda: self, command, encoding=None, window=WINDOW, max_pktsize=PACKET)

    def write(self, data: bytes) -> None:
        if not self._channel.is_closing():
            self._channel.write(data)

    def close(self) -> None:
        self.released = True
        self._channel.close()

    async def wait_closed(self) -> None:
        await self._channel.wait_closed()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        self._wire.silence(chan)
        asyncio.get_running_loop().call_soon(self._send_early)  # by then the exec request has gone

    def session_started(self) -> None:
        self._started = True
        self._wire.command_started()
        self._wire.charge_window(self._channel, self._sent_early)
        self.write(self._stdin)
        self._stdin = b""

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype is None:
            self._receiver.stdout_received(data)
        else:
            self._receiver.stderr_received(data)

    def eof_received(self) -> bool:
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._started:
            self._on_end(self)
            status = self._channel.get_returncode()
            self._receiver.channel_closed(128 - status if status and status < 0 else status)

    def _send_early(self) -> None:
        if not self._channel.is_closing():
            self._sent_early = self._wire.send_early(self._channel, self._stdin)
            self._stdin = self._stdin[self._sent_early :]
