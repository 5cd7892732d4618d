"""Relays between a descriptor and a port. They run on the loop, so a byte passes through with no thread switch."""

from __future__ import annotations

import os

from remote_bootstrap import descriptors
from remote_bootstrap.wire.streams import HIGH_WATER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from remote_bootstrap.helper.connection import Connection
    from remote_bootstrap.wire.streams import Port


class Pump:
    """Owns a descriptor until it is `done`. Every method needs the loop's lock."""

    def __init__(self, connection: Connection, port: Port, fd: int, on_done: Callable[[], None]) -> None:
        self.done = False
        self._connection = connection
        self._port = port
        self._fd = fd
        self._on_done = on_done
        os.set_blocking(fd, False)

    def step(self) -> None:
        """The port has changed."""
        raise NotImplementedError

    def stop(self) -> None:
        if not self.done:
            self.done = True
            self._connection.loop.forget(self._fd)
            os.close(self._fd)
            self._on_done()


class Outbound(Pump):
    """From the descriptor to the client. While the client does not read, neither does this."""

    def __init__(self, *pump: Any) -> None:
        super().__init__(*pump)
        self._read()  # Left to the loop, this would keep its place there for whatever is written later.

    def step(self) -> None:
        if not self.done:
            self._connection.loop.when_readable(self._fd, self._read if self._port.queued < HIGH_WATER else None)

    def stop(self) -> None:
        self._connection.endpoint.end(self._port)
        super().stop()

    def finish(self) -> None:
        """Send what has been written so far, and end without waiting for whoever else holds the other side."""
        if not self.done:
            for data in descriptors.read_buffered(self._fd):
                self._connection.endpoint.write(self._port, data)
            self.stop()

    def _read(self) -> None:
        data = descriptors.read_ready(self._fd)
        if data:
            self._connection.endpoint.write(self._port, data)
            self.step()
        elif data is not None:
            self.stop()


class Inbound(Pump):
    """From the client to the descriptor. Once nobody reads it, the rest is thrown away."""

    def __init__(self, first: bytes, *pump: Any) -> None:
        super().__init__(*pump)
        self._unwritten: Any = first

    def step(self) -> None:
        endpoint = self._connection.endpoint
        while not self.done:
            data = self._unwritten or endpoint.read(self._port)
            if data is None:
                return self._connection.loop.when_writable(self._fd, None)
            if not data:
                descriptors.half_close(self._fd)
                return self.stop()
            try:
                self._unwritten = memoryview(data)[os.write(self._fd, data) :]
            except BlockingIOError:
                self._unwritten = data
                return self._connection.loop.when_writable(self._fd, self.step)
            except OSError:
                self.stop()
        while endpoint.read(self._port):
            pass
